//! Masking tokens and passwords in text from a file.
//!
//! The patterns keep to what RE2 reads too, since DuckDB applies them to the rows that earlier releases stored.

use std::sync::LazyLock;

use regex::bytes::{Regex, RegexBuilder};

use crate::rows::model::Model;

const MASK: &str = "***";

/// A hint, and the patterns and replacements to apply to a text that has it.
pub type Rules = (String, Vec<(String, String)>);

/// Credentials whose issuers give them a prefix.
const SHAPES: &str = concat!(
    r"\bhf_[A-Za-z0-9]{30,}|(?:hf|api_org)_[A-Za-z]{34,}|wandb_v1_\w{30,}|\bdapi[0-9a-f]{32}",
    r"|\b(?:gh[pousr]|npm|gsk|r8)_[A-Za-z0-9]{36,}|github_pat_\w{30,}|(?:glpat-|nvapi-|pypi-AgE|ya29\.)[\w.-]{20,}",
    r"|\bsk-(?:(?:proj|ant|svcacct|admin|or)-[\w-]{20,}|[A-Za-z0-9]{20,})|\b[sr]k_live_\w{20,}",
    r"|\bA[KS]IA[A-Z0-9]{16}\b|\bAIza[\w-]{35}|\bxox[abeprs]-[\w-]{15,}",
    r"|hooks\.slack\.com/services/[\w/]+|discord\.com/api/webhooks/[\w/-]+|\beyJ[\w-]{8,}\.eyJ[\w-]+\.[\w-]*",
    r"|-----BEGIN [A-Z ]*PRIVATE KEY-----[\w\s+/=\\:,]*(?:-----END [A-Z ]*-----)?",
);

/// How a key ends if any value under it is a secret.
const KEY: &str = concat!(
    r"(?i:(?:pass(?:word|wd|phrase)|secret|api[_. -]?key)(?:s|_?(?:value|hash|\d+))?|credentials?|authorization",
    r"|cookies?|(?:\b|_)(?:auth|o?auth2)|(?-i:\bpwd)|(?:gh|github|gitlab|azure|databricks)[_.-]?pat",
    r"|(?:db|user|smtp|ftp|proxy|redis|mysql|admin)[_.-]?(?:pass|pwd)|;pwd",
    r"|(?:api|access|secret|private|account|auth|app|client|subscription|license|encryption|signing|ssh",
    r"|wandb|openai|anthropic|gemini|google|azure|civitai|roboflow|comet|kaggle|hf|aws)[_. -]?keys?(?:[_-]?id)?",
    r"|(?:api|access|secret|private|auth|refresh|session|security|bearer|sas|bot|hf|hub|huggingface|wandb|git|gitlab",
    r#"|slack|mlflow|tracking|neptune|databricks)[_. -]?token|(?:["'.(&]|, |--)(?:token|pass))"#,
);

/// Under any other key that ends in `token`, a value must look random: `bos_token` is no secret.
const RANDOM: &str = concat!(
    r"(?i:[\w.+/=~-]{6,}(?:[a-z]\d|\d[a-z])[\w.+/=~-]*|[\w.+/=~-]*(?:[a-z]\d|\d[a-z])[\w.+/=~-]{6,}",
    r"|[\w.+/=~-]{32,}|[a-z]{20,})",
);

/// A key that is called just `key` may name a tensor or a column, so its value must be one long run with digits in it.
const BARE_KEY: &str = r#"(?:["'.(&]|, |--|(?m:^) *)(?i:key)"#;
const RUN: &str = r"(?:[\w+/=-]{12,}\d[A-Za-z][A-Za-z\d][\w+/=-]*|[\w+/=-]*\d[A-Za-z][A-Za-z\d][\w+/=-]{12,})";

/// Values that say that there is no secret, and a tokenizer's `<s>` or `[CLS]`.
const HARMLESS: &str = r"(?i:true|false|null|none)\b|<[^\s>]+>|\[[A-Z]+\]";

/// Patterns and their replacements, to apply in order. For names: `token:0` is a tensor, so keys play no part.
pub fn name_rules() -> Vec<(String, String)> {
    // A password may hold a slash, which `host:8080/a@b` must not be taken for.
    let user = r#"(://)(?:[^\s/"'?]*|[^\s/"':]+:\d*[^\d\s/"'][^\s"'@]*)@"#;
    let query = r#"(://[^\s"'\\?]+)\?[^\s"'\\]+"#;
    [(user, "${1}"), (query, "${1}"), (SHAPES, MASK)].map(|(pattern, with)| (pattern.into(), with.into())).into()
}

/// The same for free text, which may hold JSON, a Python dict, YAML or a command line.
pub fn text_rules() -> Vec<(String, String)> {
    // A container's environment is a list of `{"name": KEY, "value": ...}`.
    let assigned = |key| format!(r#"{key}\\*["']?(?:,\s*\\*["']value\\*["'])?[ \t]*[:=][ \t]*"#);
    let flag = |key| format!(r#"--(?:[\w.-]*{key}|token|pass)(?:\s+|\\*["'],\s*)"#);
    let [key, token] = [KEY, "(?i:token)"].map(|key| format!("(?:{}|{})", assigned(key), flag(key)));
    // RE2 has no lookahead. So a harmless value is matched first and gets a mask behind it, which a later rule drops.
    let value =
        |before: &str, value: &str| (format!("({before})(?:({HARMLESS})|{value})"), format!("${{1}}${{2}}{MASK}"));
    let mut rules = name_rules();
    rules.extend([
        (format!(r#"({KEY}"\s*:\s*)(?:\d+|\[\s*"[^\]]*\]|\{{[^{{}}]+\}})"#), format!(r#"${{1}}"{MASK}""#)),
        value(&format!(r#"{key}""#), r#"(?:[^"\\]|\\.)+"#),
        value(&format!(r#"{key}\\+""#), r#"(?:[^"\\]|\\+[^"\\])+"#),
        value(&format!("{key}'"), r"(?:[^'\\]|\\.)+"),
        value(&flag(KEY), r#"[^\s"'\\-][^\s"'\\]*"#),
        value(&assigned(KEY), r#"(?i:bearer |basic |token )?[^\s"'\\,;&)}{\[][^\s"'\\,;)}]*"#),
        value(&format!(r#"{token}\\*["']?|\b(?i:bearer|wandb login) +"#), RANDOM),
        (
            format!(r#"((?:{}|--key\s+)\\*["']?){RUN}([\s"'\\,;)}}]|\z)"#, assigned(BARE_KEY)),
            format!("${{1}}{MASK}${{2}}"),
        ),
        value(r"\bcurl [^|;]*?(?:-u|--user) +[^\s:]+:", r#"[^\s"'\\]+"#),
        (format!(r"({HARMLESS})(?:\*\*\*)+"), "${1}".into()),
        (format!(r"(<[\w.-]*{KEY}>)[^<]*(</)"), format!("${{1}}{MASK}${{2}}")),
    ]);
    rules
}

/// A row of `metadata` has a secret for its value if `.KEY\nVALUE` matches the first of these, and not the second.
pub fn entry_patterns() -> (String, String) {
    (format!(r"\A[^\n]*(?:{KEY} *\n[\s\S]|(?i:token)\n{RANDOM}\z|{BARE_KEY}\n{RUN}\z)"), format!(r"\n(?:{HARMLESS})\z"))
}

/// Whatever a rule of `text_rules` changes has one of these. It is far quicker to compile and to search for.
pub fn text_hint() -> String {
    format!("://|{SHAPES}|{KEY}|{BARE_KEY}|(?i:token|bearer|wandb login|curl )")
}

pub fn name_hint() -> String {
    format!("://|{SHAPES}")
}

/// Whatever has the hint of a text has that of a name, or one of these words. The full hint is slow to start.
static WORDS: LazyLock<Regex> =
    LazyLock::new(|| compile("(?i:pass|pwd|pat|secret|key|credential|auth|cookie|token|bearer|wandb login|curl )"));

fn has_text_hint(text: &[u8]) -> bool {
    NAMES.hint.is_match(text) || (WORDS.is_match(text) && TEXTS.hint.is_match(text))
}

struct Masker {
    hint: Regex,
    rules: LazyLock<Vec<(Regex, String)>>,
}

static NAMES: LazyLock<Masker> =
    LazyLock::new(|| Masker { hint: compile(&name_hint()), rules: LazyLock::new(|| compile_all(name_rules())) });
static TEXTS: LazyLock<Masker> =
    LazyLock::new(|| Masker { hint: compile(&text_hint()), rules: LazyLock::new(|| compile_all(text_rules())) });
static ENTRY: LazyLock<(Regex, Regex)> = LazyLock::new(|| {
    let (secret, harmless) = entry_patterns();
    (compile(&secret), compile(&harmless))
});

fn compile(pattern: &str) -> Regex {
    RegexBuilder::new(pattern).unicode(false).build().expect("the patterns are constants")
}

fn compile_all(rules: Vec<(String, String)>) -> Vec<(Regex, String)> {
    rules.into_iter().map(|(pattern, with)| (compile(&pattern), with)).collect()
}

impl Masker {
    fn mask<T: AsRef<str> + From<String>>(&self, text: &mut T) {
        let bytes = text.as_ref().as_bytes();
        if self.hint.is_match(bytes) {
            let replace =
                |text: Vec<u8>, (rule, with): &(Regex, String)| rule.replace_all(&text, with.as_bytes()).into();
            *text = String::from_utf8_lossy(&self.rules.iter().fold(bytes.into(), replace)).into_owned().into();
        }
    }
}

pub fn mask_text(mut text: String) -> String {
    if has_text_hint(text.as_bytes()) {
        TEXTS.mask(&mut text);
    }
    text
}

impl Model {
    pub fn mask_secrets(&mut self) {
        self.error = self.error.take().map(mask_text);
        let versions = self.producer_version.iter_mut().chain(&mut self.format_version);
        versions.filter(|text| has_text_hint(text.as_bytes())).for_each(|text| TEXTS.mask(text));
        for row in &mut self.metadata {
            let entry = [".", &row.key, "\n", &row.value].concat().into_bytes();
            if !has_text_hint(&entry) {
                continue;
            }
            if ENTRY.0.is_match(&entry) && !ENTRY.1.is_match(&entry) {
                row.value = MASK.into();
            }
            TEXTS.mask(&mut row.value);
            NAMES.mask(&mut row.key);
        }
        let names = (self.tensors.iter_mut().flat_map(|row| row.name.iter_mut().chain(&mut row.storage)))
            .chain(self.members.iter_mut().map(|row| &mut row.name))
            .chain(self.pickles.iter_mut().flat_map(|row| row.member.iter_mut().chain([&mut row.root_type])))
            .chain(self.imports.iter_mut().flat_map(|row| row.member.iter_mut().chain([&mut row.name])))
            .chain(self.graphs.iter_mut().map(|row| &mut row.name))
            .chain(self.operators.iter_mut().flat_map(|row| row.graph.iter_mut().chain([&mut row.name])))
            .chain(self.ports.iter_mut().flat_map(|row| row.name.iter_mut().chain([&mut row.graph])))
            .chain(self.waste.iter_mut().flat_map(|row| {
                row.graph.iter_mut().chain(&mut row.source).chain(&mut row.cause).chain([&mut row.name])
            }))
            .chain(self.delegates.iter_mut().map(|row| &mut row.graph));
        names.filter(|name| may_hold_secret(name)).for_each(|name| NAMES.mask(name));
    }
}

/// A fleet has millions of names, nearly all of short words between dots. Each shape has a longer stretch than that,
/// or is a URL. A storage's name, such as `data/0`, is too short for one.
fn may_hold_secret(name: &str) -> bool {
    let mut rest = name.as_bytes();
    while let Some(stretch) = rest.first_chunk::<20>() {
        let Some(dot) = stretch.iter().rposition(|&byte| byte == b'.') else { return true };
        rest = &rest[dot + 1..];
    }
    memchr::memchr(if name.len() < 17 { b':' } else { b'/' }, name.as_bytes()).is_some()
}
