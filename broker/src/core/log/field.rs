//! The encoding of a partition's state in the journal.

use std::collections::VecDeque;
use std::ops::Range;

use ktrial_wire::{FieldReader, FieldWriter};

/// A value that the journal stores. Changing how one is written makes a new format.
pub(crate) trait Field: Sized {
    fn write(&self, out: &mut FieldWriter<'_>);

    /// `None` if the bytes cannot be such a value.
    fn read(input: &mut FieldReader) -> Option<Self>;
}

/// Stores a struct as these fields, in this order. It does not compile if one is left out.
macro_rules! stored_as_fields {
    ($name:ident { $($field:tt),+ }) => {
        impl $crate::core::log::Field for $name {
            fn write(&self, out: &mut ktrial_wire::FieldWriter<'_>) {
                $($crate::core::log::Field::write(&self.$field, out);)+
            }

            fn read(input: &mut ktrial_wire::FieldReader) -> Option<Self> {
                Some(Self { $($field: $crate::core::log::Field::read(input)?),+ })
            }
        }
    };
}
pub(crate) use stored_as_fields;

macro_rules! stored_as_number {
    ($($name:ty: $number:ident),+) => {$(
        impl Field for $name {
            fn write(&self, out: &mut FieldWriter<'_>) {
                out.$number(*self as $number);
            }

            fn read(input: &mut FieldReader) -> Option<Self> {
                input.$number().ok()?.try_into().ok()
            }
        }
    )+};
}
stored_as_number!(i32: i32, i64: i64, u64: i64, usize: i64);

impl Field for bool {
    fn write(&self, out: &mut FieldWriter<'_>) {
        out.i8((*self).into());
    }

    fn read(input: &mut FieldReader) -> Option<Self> {
        Some(input.i8().ok()? != 0)
    }
}

impl<T: Field> Field for Option<T> {
    fn write(&self, out: &mut FieldWriter<'_>) {
        self.is_some().write(out);
        if let Some(value) = self {
            value.write(out);
        }
    }

    fn read(input: &mut FieldReader) -> Option<Self> {
        if bool::read(input)? { T::read(input).map(Some) } else { Some(None) }
    }
}

impl<T: Field> Field for Box<T> {
    fn write(&self, out: &mut FieldWriter<'_>) {
        T::write(self, out);
    }

    fn read(input: &mut FieldReader) -> Option<Self> {
        T::read(input).map(Self::new)
    }
}

impl<A: Field, B: Field> Field for (A, B) {
    fn write(&self, out: &mut FieldWriter<'_>) {
        self.0.write(out);
        self.1.write(out);
    }

    fn read(input: &mut FieldReader) -> Option<Self> {
        Some((A::read(input)?, B::read(input)?))
    }
}

type Offsets = Range<i64>;
stored_as_fields!(Offsets { start, end });

macro_rules! stored_as_array {
    ($($name:ident),+) => {$(
        impl<T: Field> Field for $name<T> {
            fn write(&self, out: &mut FieldWriter<'_>) {
                out.array(self, |out, element| element.write(out));
            }

            fn read(input: &mut FieldReader) -> Option<Self> {
                input.array(|input| Ok(T::read(input))).ok()?.into_iter().collect()
            }
        }
    )+};
}
stored_as_array!(Vec, VecDeque);
