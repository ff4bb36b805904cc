//! What a pickle needs of its loader, beyond the names that it imports.

use compact_str::format_compact;
use foldhash::HashSet;

use super::{Encoding, Known, Object, Pickle, Value};
use crate::Model;
use crate::text::Text;

impl Pickle {
    /// Add to `pickle_opcodes` and `pickle_traits`.
    pub(super) fn report_needs(&self, model: &mut Model) {
        let opcodes = model.pickle_opcodes.get_or_insert_default();
        opcodes.extend((0..).zip(self.seen).filter_map(|(opcode, seen)| seen.then_some(opcode)));
        opcodes.sort_unstable();
        opcodes.dedup();
        // A state dict names neither kind, so its objects are not visited.
        if self.globals.iter().any(|global| matches!(global.known, Known::Other | Known::NumpyDtype)) {
            let found: HashSet<_> = (0..self.objects.len()).filter_map(|number| self.trait_of(number)).collect();
            if !found.is_empty() {
                let traits = model.pickle_traits.get_or_insert_default();
                traits.extend(found);
                traits.sort_unstable();
                traits.dedup();
            }
        }
    }

    fn trait_of(&self, number: usize) -> Option<Text> {
        let (value, object) = (Value::Object(number), &self.objects[number]);
        if self.persistent_id(object.callable).is_some() {
            return Some("module_source".into());
        }
        let class = self.class(object)?;
        match class.known {
            Known::NumpyDtype => Some(format_compact!("dtype:{}", self.dtype(value)?.name)),
            Known::NumpyReconstruct | Known::NumpyScalar => {
                let array = self.array(value).or_else(|| self.scalar(value))?;
                self.is_binary_string(array.data).then(|| "python2_array".into())
            }
            Known::Other if (class.module(), class.name()) == ("sklearn.tree._tree", "Tree") => {
                let nodes = self.array(self.get(object.state, "nodes")?)?;
                Some(format_compact!("tree_node_bytes:{}", nodes.dtype.item_size?))
            }
            Known::Other => filling(object).map(|how| format_compact!("{how}:{}", class.path())),
            _ => None,
        }
    }

    /// Python 2 wrote bytes as strings, which Python 3 decodes. The start of a long one decides.
    fn is_binary_string(&self, data: Value) -> bool {
        let is_string = match data {
            Value::Payload(index) => self.payload(index).encoding == Encoding::Text,
            _ => matches!(data, Value::Text(_)),
        };
        let undecodable = |bytes: &[u8]| str::from_utf8(bytes).is_err_and(|error| error.error_len().is_some());
        is_string && self.content(data).is_some_and(|it| it.peek(0, 1024).is_ok_and(|head| undecodable(&head)))
    }
}

/// How an object gets its content, where it is filled like a list or a dict.
fn filling(object: &Object) -> Option<&'static str> {
    if object.items.is_empty() { (!object.entries.is_empty()).then_some("setitems") } else { Some("appends") }
}
