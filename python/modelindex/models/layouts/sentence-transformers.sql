-- A transformers folder whose modules.json names further modules, such as 2_Dense/.
SELECT folder AS model, 2 AS reach FROM entries SEMI JOIN weight_folders USING (folder) WHERE name = 'modules.json'
