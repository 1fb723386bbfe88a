//! Functions that change a value's type or its marks.

use nigari_value::{Marks, Type, Value, can_convert, convert};

use crate::call::{Call, Outcome, bad_argument, failed};
use crate::function::{ANY, Function};

pub fn functions() -> Vec<Function> {
    let anything = || ANY.null().unknown().untyped().marked();
    let on_marks = |name, run: fn(&Value) -> Value| {
        Function::new(name, [anything()], Type::Dynamic, move |call| Ok(run(&call.args[0]))).nullable()
    };
    let retired = |name, instead: &'static str| {
        let run =
            move |_: &Call| Err(failed(format!("this function no longer exists; write {instead} instead")));
        Function::new(name, [], Type::Dynamic, run).variadic(anything())
    };
    vec![
        to("tobool", Type::Bool),
        to("tonumber", Type::Number),
        to("tostring", Type::String),
        to("tolist", Type::list(Type::Dynamic)),
        to("toset", Type::set(Type::Dynamic)),
        to("tomap", Type::map(Type::Dynamic)),
        retired("list", "tolist([...])"),
        retired("map", "tomap({...})"),
        on_marks("sensitive", |value| value.clone().with_marks(Marks::SENSITIVE)),
        on_marks("nonsensitive", |value| without_own(value, Marks::SENSITIVE)),
        on_marks("ephemeralasnull", ephemeral_as_null),
        Function::new("issensitive", [anything()], Type::Bool, issensitive),
    ]
}

fn to(name: &'static str, ty: Type) -> Function {
    let run = move |call: &Call| match &call.args[0] {
        // As in OpenTofu, the result keeps nothing of an unknown argument, not even its element type.
        value if value.is_unknown() && can_convert(value.ty(), &ty) => Ok(Value::unknown(ty.clone())),
        value if value.as_str().is_some() => convert(value, &ty)
            .map_err(|error| bad_argument(0, format!("cannot convert {}: {error}", call.shown(0)))),
        _ => call.converted(0, &ty),
    };
    Function::new(name, [ANY.null().unknown().untyped().marked()], Type::Dynamic, run).nullable()
}

fn without_own(value: &Value, unwanted: Marks) -> Value {
    let (value, marks) = value.clone().unmark();
    value.with_marks(marks.without(unwanted))
}

fn ephemeral_as_null(value: &Value) -> Value {
    value.transform(|_, part| {
        let marks = part.marks().without(Marks::EPHEMERAL);
        match part.ty().clone() {
            ty if part.is_unknown() => Value::unknown(ty).with_marks(marks),
            ty if part.marks().is_ephemeral() => Value::null(ty).with_marks(marks),
            _ => part,
        }
    })
}

fn issensitive(call: &Call) -> Outcome {
    let value = &call.args[0];
    Ok(if value.is_unknown() { Value::unknown(Type::Bool) } else { value.is_sensitive().into() })
}
