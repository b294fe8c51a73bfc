//! What a setting is called, what it accepts and what it defaults to.

use crate::Error;
use crate::text::suggest::nearest;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Definition {
    pub(crate) name: &'static str,
    pub(crate) default: &'static str,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Kind {
    Bool,
    /// A 16-bit integer from a lower bound up.
    Short(i32),
    /// A 32-bit integer between two bounds.
    Int(i32, i32),
    /// A 64-bit integer from a lower bound up.
    Long(i64),
    /// A number from 0 to 1.
    Ratio,
    Double,
    Text,
    /// The name of a Java class.
    Class,
    Password,
    OneOf(&'static [&'static str]),
    /// A comma-separated list of some of these.
    AnyOf(&'static [&'static str]),
    /// A comma-separated list of anything.
    List,
    /// A comma-separated list of milliseconds.
    Periods,
}

/// A 32-bit integer from `min` up.
pub(super) const fn at_least(min: i32) -> Kind {
    Kind::Int(min, i32::MAX)
}

impl Definition {
    /// Finds the setting called `name` and checks `value` against it.
    pub(super) fn check(
        known: impl Iterator<Item = Self> + Clone,
        name: &str,
        value: &str,
    ) -> Result<Self, Error> {
        let Some(definition) = known.clone().find(|known| known.name == name) else {
            let names = known.map(|known| known.name);
            return Err(Error::UnknownSetting { name: name.into(), nearest: nearest(name, names) });
        };
        if !definition.kind.accepts(value.trim()) {
            let expected = definition.kind.describe();
            return Err(Error::InvalidSetting { name: name.into(), value: value.into(), expected });
        }
        Ok(definition)
    }
}

impl Kind {
    pub(super) fn is_list(&self) -> bool {
        matches!(self, Self::AnyOf(_) | Self::List)
    }

    /// The protocol's number for the type.
    pub(super) fn type_code(&self) -> i8 {
        match self {
            Self::Bool => 1,
            Self::OneOf(_) | Self::Text => 2,
            Self::Int(..) => 3,
            Self::Short(_) => 4,
            Self::Long(_) => 5,
            Self::Ratio | Self::Double => 6,
            Self::Class => 8,
            Self::Password => 9,
            Self::AnyOf(_) | Self::List | Self::Periods => 7,
        }
    }

    /// An accepted value as Kafka prints it.
    pub(super) fn canonical(&self, value: &str) -> String {
        let value = value.trim();
        match self {
            Self::Bool => bool::from_setting(value).to_string(),
            Self::OneOf(_) | Self::Double | Self::Text | Self::Class | Self::Password => {
                value.to_owned()
            }
            Self::Short(_) | Self::Int(..) | Self::Long(_) => i64::from_setting(value).to_string(),
            Self::Ratio => format!("{:?}", f64::from_setting(value)),
            Self::AnyOf(_) | Self::List | Self::Periods => {
                list_items(value).collect::<Vec<_>>().join(",")
            }
        }
    }

    fn accepts(&self, value: &str) -> bool {
        match *self {
            Self::Bool => value.eq_ignore_ascii_case("true") || value.eq_ignore_ascii_case("false"),
            Self::Int(min, max) => value.parse().is_ok_and(|n: i32| (min..=max).contains(&n)),
            Self::Long(min) => value.parse().is_ok_and(|n: i64| n >= min),
            Self::Ratio => value.parse().is_ok_and(|n: f64| (0.0..=1.0).contains(&n)),
            Self::OneOf(choices) => choices.contains(&value),
            Self::AnyOf(choices) => list_items(value).all(|item| choices.contains(&item)),
            Self::Short(min) => Self::Int(min, i16::MAX.into()).accepts(value),
            Self::Double => value.parse::<f64>().is_ok(),
            Self::List | Self::Text | Self::Class | Self::Password => true,
            Self::Periods => list_items(value).all(|item| item.parse::<u32>().is_ok()),
        }
    }

    fn describe(&self) -> String {
        match self {
            Self::Bool => "true or false".to_owned(),
            Self::Int(min, max) => format!("a whole number from {min} to {max}"),
            Self::Long(i64::MIN) => "a whole number".to_owned(),
            Self::Long(min) => format!("a whole number from {min} up"),
            Self::Ratio => "a number from 0 to 1".to_owned(),
            Self::OneOf(choices) => format!("one of {}", choices.join(", ")),
            Self::AnyOf(choices) => format!("a list of {}", choices.join(", ")),
            Self::List => "a list".to_owned(),
            Self::Short(min) => Self::Int(*min, i16::MAX.into()).describe(),
            Self::Double => "a number".to_owned(),
            Self::Text | Self::Class | Self::Password => "text".to_owned(),
            Self::Periods => "milliseconds, or a list with those of each broker".to_owned(),
        }
    }
}

pub(super) fn list_items(list: &str) -> impl Iterator<Item = &str> {
    list.split(',').map(str::trim).filter(move |_| !list.trim().is_empty())
}

/// The type of a field that holds a setting.
pub(super) trait FromSetting {
    /// `value` is trimmed, and its definition has accepted it.
    fn from_setting(value: &str) -> Self;
}

impl FromSetting for bool {
    fn from_setting(value: &str) -> Self {
        value.eq_ignore_ascii_case("true")
    }
}

impl FromSetting for String {
    fn from_setting(value: &str) -> Self {
        value.to_owned()
    }
}

macro_rules! numeric_settings {
    ($($type:ty),*) => {$(
        impl FromSetting for $type {
            fn from_setting(value: &str) -> Self {
                value.parse().unwrap_or_default()
            }
        }
    )*};
}

numeric_settings!(i16, i32, i64, usize, f64);

/// Declares a struct with a typed field for each setting that has an effect, and a table of those
/// and of the settings that are only accepted.
macro_rules! settings {
    (
        $(#[$doc:meta])*
        struct $settings:ident {
            $($field:ident: $type:ty = $name:literal, $default:literal, $kind:expr;)*
        }
        $(accepted { $($inert_name:literal, $inert_default:literal, $inert_kind:expr;)* })?
    ) => {
        $(#[$doc])*
        #[derive(Clone, Debug)]
        pub(crate) struct $settings {
            $(pub(crate) $field: $type,)*
        }

        impl $settings {
            pub(crate) const DEFINITIONS: &[Definition] = &[
                $(Definition { name: $name, default: $default, kind: $kind },)*
                $($(Definition { name: $inert_name, default: $inert_default, kind: $inert_kind },)*)?
            ];

            pub(super) const EFFECTIVE: &[&str] = &[$($name),*];

            /// Reads each setting from `given`, or else takes its default.
            pub(super) fn resolve<'a>(given: impl Fn(&str) -> Option<&'a str>) -> Self {
                Self {
                    $($field: FromSetting::from_setting(given($name).unwrap_or($default).trim()),)*
                }
            }
        }
    };
}

pub(super) use settings;
