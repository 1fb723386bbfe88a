//! From the value given for a variable to the value that its module sees.

use nigari_value::{Diagnostic, Marks, Span, Type, Value};

use crate::Variable;

impl Variable {
    /// The type of its value: without optional attributes, and dynamic if none is declared.
    pub fn ty(&self) -> Type {
        self.constraint.as_ref().map_or(Type::Dynamic, |constraint| constraint.ty.without_optional())
    }

    /// The marks that its declaration puts on its value.
    pub fn marks(&self) -> Marks {
        let declared = [(self.sensitive, Marks::SENSITIVE), (self.ephemeral, Marks::EPHEMERAL)];
        declared.into_iter().filter_map(|(set, mark)| set.then_some(mark)).collect()
    }

    /// Applies the default, the type and `nullable`, and adds the declared marks. Validation rules are
    /// left to the caller. `at` is where the value is written, if it is in the configuration.
    pub fn finalize(&self, given: Option<Value>, at: Option<&Span>) -> Result<Value, Diagnostic> {
        // An error shows the lines around its span, which could hold the secret.
        let at = at.filter(|_| self.marks().is_empty()).unwrap_or(&self.span);
        let invalid = |cause: &str| {
            let detail = format!("Unsuitable value for var.{}: {cause}.", self.name);
            Diagnostic::error("Invalid value for a variable", detail).at(at)
        };
        let value = match given {
            None => self.default.clone().ok_or_else(|| self.unset())?,
            Some(given) if given.deep_marks().is_ephemeral() && !self.ephemeral => {
                return Err(invalid(
                    "it is ephemeral, and the variable is not declared with ephemeral = true",
                ));
            }
            Some(given) if given.is_null() && !self.nullable => {
                self.default.clone().ok_or_else(|| invalid("it is null, but nullable is false"))?
            }
            Some(given) => self.conform(&given).map_err(|cause| invalid(&cause))?,
        };
        Ok(value.with_marks(self.marks()))
    }

    /// Fills in optional attributes and converts to the type.
    pub(crate) fn conform(&self, value: &Value) -> Result<Value, String> {
        self.constraint.as_ref().map_or_else(|| Ok(value.clone()), |ty| ty.conform(value, self.marks()))
    }

    fn unset(&self) -> Diagnostic {
        let name = &self.name;
        let detail = format!(
            "The root module input variable {name:?} is not set, and has no default. Set it with -var, -var-file or \
             TF_VAR_{name}."
        );
        Diagnostic::error("No value for required variable", detail).at(&self.span)
    }
}
