-- A TFLite model that is compressed inside an APK, where Android cannot map it into memory.
-- severity: warning
--
-- ## What it finds
-- A TFLite model under `assets/` or `res/` of an APK whose zip member is deflated. An AAB or AAR is no finding: the
-- APK that is built from it decides anew.
--
-- ## Example
-- An app ships its model as `assets/model.bin`, a suffix that the build does not know to leave uncompressed.
--
-- ## Why it matters
-- Apps load a model with `AssetManager.openFd`, which throws `FileNotFoundException` for a compressed asset. An app that
-- reads it as a stream loads it, but holds a copy of all of it in memory.
--
-- ## Remedy
-- Add its suffix to `androidResources { noCompress }` in the app's `build.gradle`.
SELECT
    path,
    'it is compressed in the APK, so `AssetManager.openFd` fails on it and it cannot be mapped into memory' AS message,
    'add its suffix to `androidResources { noCompress }` in build.gradle, and build the app again' AS fix
FROM artifacts
WHERE format = 'tflite' AND compressed AND regexp_matches(path, '(?i)\.apk!/(assets|res)/[^!]*$')
