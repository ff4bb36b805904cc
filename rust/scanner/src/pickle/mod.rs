//! An inert pickle reader for protocols 0 to 5. Globals, calls and persistent ids are recorded, never resolved.

mod global;
mod input;
mod keys;
pub mod legacy;
mod literal;
mod machine;
mod needs;
pub mod numpy;
mod paths;
pub(crate) mod plain;
pub mod tensor;
mod training;
mod value;
pub(crate) mod weights;

pub use global::{Global, Known};
pub use paths::{Leaf, Within, find_tensors};
pub use value::{Encoding, Object, Payload, Pickle, Value};

use crate::Model;
use crate::formats::{PICKLE, TORCH_CHECKPOINT, TORCH_LEGACY};
use crate::rows::model::{self, Import};
use crate::text::Text;

impl Pickle {
    /// Add this pickle's rows to `pickles` and `imports`.
    pub fn report(&self, member: Option<&str>, model: &mut Model) {
        self.report_imports(member, model);
        if let Ok(root) = self.root() {
            if [TORCH_CHECKPOINT.name, TORCH_LEGACY.name, PICKLE.name].contains(&model.format.as_deref().unwrap_or(""))
            {
                self.report_needs(model);
            }
            let (member, root_type) = (member.map(Text::from), self.type_name(root));
            model.pickles.push(model::Pickle {
                member,
                protocol: self.protocol.into(),
                size_bytes: self.size,
                root_type,
            });
        }
    }

    /// A broken pickle has imports too: it would run up to the break.
    pub fn report_imports(&self, member: Option<&str>, model: &mut Model) {
        let import = |global: &Global| Import { member: member.map(Text::from), name: global.path() };
        model.imports.extend(self.globals().iter().map(import));
    }
}
