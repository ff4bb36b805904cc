//! Headers and indexes are JSON of many short values, which jiter reads faster than serde_json does.

use jiter::{Jiter, JiterError, NumberInt};

use crate::limits;
use crate::rows::model::Shape;
use crate::text::Text;

/// The bytes are no JSON, or not of the expected form.
pub struct Malformed;

pub type Parsed<T> = Result<T, Malformed>;

impl From<JiterError> for Malformed {
    fn from(_: JiterError) -> Self {
        Self
    }
}

/// `read(key, json)` takes the value of each key in an object.
#[inline(always)]
pub fn object(json: &mut Jiter, mut read: impl FnMut(Text, &mut Jiter) -> Parsed<()>) -> Parsed<()> {
    let mut next = json.next_object()?.map(Text::new);
    while let Some(key) = next {
        read(key, json)?;
        next = json.next_key()?.map(Text::new);
    }
    Ok(())
}

/// A short array of numbers that are not negative.
#[inline(always)]
pub fn sizes(json: &mut Jiter) -> Parsed<Shape> {
    let (mut sizes, mut next) = (Shape::new(), json.next_array()?);
    while let Some(start) = next {
        match json.known_int(start)? {
            NumberInt::Int(size @ 0..) if sizes.len() < limits::TENSOR_RANK => sizes.push(size),
            _ => return Err(Malformed),
        }
        next = json.array_step()?;
    }
    Ok(sizes)
}
