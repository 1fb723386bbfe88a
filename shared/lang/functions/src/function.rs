//! How a function is declared, and the handling of arguments that all functions share: counting, conversion,
//! nulls, unknowns and marks.

use nigari_lang::CallError;
use nigari_value::schema::{self, FunctionSignature};
use nigari_value::{MAX_DEPTH, Marks, Span, Type, Value, convert};

use crate::budget::{self, afford};
use crate::call::{Call, Outcome, bad_argument, failed};
use crate::{Context, Impure};

/// By default a null argument is an error, an unknown one makes the result unknown without running the function,
/// and marks move from the argument to the result. Each method hands one of these cases to the function instead.
#[derive(Clone)]
pub struct Parameter {
    ty: Type,
    null: bool,
    unknown: bool,
    untyped: bool,
    marked: bool,
}

pub const ANY: Parameter = Parameter::of(Type::Dynamic);
pub const NUMBER: Parameter = Parameter::of(Type::Number);
pub const STRING: Parameter = Parameter::of(Type::String);

impl Parameter {
    pub const fn of(ty: Type) -> Self {
        Self { ty, null: false, unknown: false, untyped: false, marked: false }
    }

    pub fn list_of(element: Type) -> Self {
        Self::of(Type::list(element))
    }

    pub fn null(self) -> Self {
        Self { null: true, ..self }
    }

    pub fn unknown(self) -> Self {
        Self { unknown: true, ..self }
    }

    /// An argument of no known type otherwise gives a result of no known type.
    pub fn untyped(self) -> Self {
        Self { untyped: true, ..self }
    }

    pub fn marked(self) -> Self {
        Self { marked: true, ..self }
    }

    pub fn named(&self, name: &str) -> schema::Parameter {
        schema::Parameter {
            name: name.into(),
            ty: self.ty.clone(),
            allow_null: self.null,
            allow_unknown: self.unknown,
            description: schema::Description::default(),
        }
    }
}

/// Whether a function can run on its arguments.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Readiness {
    Ready,
    Unknown,
    Untyped,
}

struct Arguments {
    values: Vec<Value>,
    /// Those that were taken off the values.
    marks: Marks,
    readiness: Readiness,
}

fn prepare(fixed: &[Parameter], rest: Option<&Parameter>, given: &[Value]) -> Outcome<Arguments> {
    if given.len() < fixed.len() || rest.is_none() && given.len() > fixed.len() {
        let least = if rest.is_some() { "at least " } else { "" };
        let plural = if fixed.len() == 1 { "" } else { "s" };
        return Err(failed(format!("it takes {least}{} argument{plural}, not {}", fixed.len(), given.len())));
    }
    let mut arguments = Arguments {
        values: Vec::with_capacity(given.len()),
        marks: Marks::NONE,
        readiness: Readiness::Ready,
    };
    for (index, (value, parameter)) in
        given.iter().zip(fixed.iter().chain(rest.into_iter().cycle())).enumerate()
    {
        let value = convert(value, &parameter.ty).map_err(|error| bad_argument(index, error))?;
        if value.is_null() && !parameter.null && arguments.readiness != Readiness::Untyped {
            return Err(bad_argument(index, "it cannot be null"));
        }
        if value.ty().is_dynamic() && !parameter.untyped {
            arguments.readiness = Readiness::Untyped;
        } else if value.is_unknown() && !parameter.unknown {
            arguments.readiness = arguments.readiness.max(Readiness::Unknown);
        }
        if parameter.marked {
            arguments.values.push(value);
        } else {
            arguments.marks |= value.deep_marks();
            arguments.values.push(value.unmarked_deep());
        }
    }
    Ok(arguments)
}

/// The type of the result when the function cannot run yet.
enum Returns {
    Fixed(Type),
    Derived(fn(&Call) -> Outcome<Type>),
}

pub struct Function {
    pub name: &'static str,
    pub impure: bool,
    parameters: Vec<Parameter>,
    rest: Option<Parameter>,
    returns: Returns,
    nullable: bool,
    run: Box<dyn Fn(&Call) -> Outcome + Send + Sync>,
}

impl Function {
    pub fn new(
        name: &'static str,
        parameters: impl Into<Vec<Parameter>>,
        returns: Type,
        run: impl Fn(&Call) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        let (parameters, returns, run) = (parameters.into(), Returns::Fixed(returns), Box::new(run));
        Self { name, impure: false, parameters, rest: None, returns, nullable: false, run }
    }

    /// A function whose result type depends on its arguments.
    pub fn generic(
        name: &'static str,
        parameters: impl Into<Vec<Parameter>>,
        returns: fn(&Call) -> Outcome<Type>,
        run: impl Fn(&Call) -> Outcome + Send + Sync + 'static,
    ) -> Self {
        Self { returns: Returns::Derived(returns), ..Self::new(name, parameters, Type::Dynamic, run) }
    }

    /// It takes any number of further arguments.
    pub fn variadic(self, rest: Parameter) -> Self {
        Self { rest: Some(rest), ..self }
    }

    /// An unknown result is not promised to be other than null. This follows OpenTofu even where no null can
    /// come, because the promise shows in what a plan knows.
    pub fn nullable(self) -> Self {
        Self { nullable: true, ..self }
    }

    pub fn impure(self) -> Self {
        Self { impure: true, ..self }
    }

    /// The fixed parameters, that of any further arguments, and the result's type if no argument decides it.
    pub fn declared(&self) -> (&[Parameter], Option<&Parameter>, Type) {
        let returns = match &self.returns {
            Returns::Fixed(ty) => ty.clone(),
            Returns::Derived(_) => Type::Dynamic,
        };
        (&self.parameters, self.rest.as_ref(), returns)
    }

    pub fn call(&self, given: &[Value], span: &Span, context: &Context) -> Outcome {
        afford(|| budget::estimate(self.name, given))?;
        let Arguments { values, marks, readiness } = prepare(&self.parameters, self.rest.as_ref(), given)?;
        let call = Call { args: &values, given, span, context };
        let withheld = self.impure && context.impure == Impure::Unknown;
        let result = match (readiness, &self.returns) {
            (Readiness::Untyped, _) => Value::DYNAMIC,
            (Readiness::Ready, _) if !withheld => (self.run)(&call)?,
            (_, Returns::Fixed(ty)) => Value::unknown(ty.clone()),
            (_, Returns::Derived(derive)) => Value::unknown(derive(&call)?),
        };
        if result.depth() > MAX_DEPTH {
            return Err(failed(format!("the result would be nested more than {MAX_DEPTH} levels deep")));
        }
        Ok(if self.nullable { result } else { result.refine_not_null() }.with_marks(marks))
    }
}

/// Calls a provider's function. `run` gets converted arguments without marks, and only if they are known enough.
pub fn call_with_signature(
    signature: &FunctionSignature,
    given: &[Value],
    run: impl FnOnce(&[Value]) -> Result<Value, CallError>,
) -> Result<Value, CallError> {
    let parameter = |declared: &schema::Parameter| Parameter {
        null: declared.allow_null,
        unknown: declared.allow_unknown,
        untyped: declared.ty.is_dynamic(),
        ..Parameter::of(declared.ty.clone())
    };
    let fixed: Vec<_> = signature.parameters.iter().map(parameter).collect();
    let rest = signature.variadic.as_ref().map(parameter);
    afford(|| given.iter().map(budget::to_encode).fold(0, usize::saturating_add))?;
    let Arguments { values, marks, .. } = prepare(&fixed, rest.as_ref(), given)?;
    let mut pairs = values.iter().zip(fixed.iter().chain(rest.iter().cycle()));
    let ready = pairs.all(|(value, parameter)| parameter.unknown || value.is_wholly_known());
    Ok(if ready { run(&values)? } else { Value::unknown(signature.return_type.clone()) }.with_marks(marks))
}
