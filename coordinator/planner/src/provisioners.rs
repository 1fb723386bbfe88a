//! The arguments of provisioners and connections, and which provisioners a change runs.

use std::sync::LazyLock;

use nigari_config::{Connection, Provisioner, ProvisionerWhen};
use nigari_graph::{Action, Change, Half};
use nigari_state::{State, Status};
use nigari_value::schema::{Attribute, Block};
use nigari_value::{Diagnostic, Type, Value};

use crate::errors::Attempt;
use crate::eval::{Phase, Place};
use crate::outline::Outline;
use crate::removed;

fn arguments<'n>(
    required: &[&'n str],
    strings: &[&'n str],
    others: impl IntoIterator<Item = (&'n str, Type)>,
) -> Block {
    let required = required.iter().map(|&name| (name, Attribute::required(Type::String)));
    let optional = strings.iter().map(|&name| (name, Type::String)).chain(others);
    Block::new(required.chain(optional.map(|(name, ty)| (name, Attribute::optional(ty)))), [])
}

static LOCAL_EXEC: LazyLock<Block> = LazyLock::new(|| {
    let others = [
        ("interpreter", Type::list(Type::String)),
        ("environment", Type::map(Type::String)),
        ("quiet", Type::Bool),
    ];
    arguments(&["command"], &["working_dir"], others)
});

static REMOTE_EXEC: LazyLock<Block> = LazyLock::new(|| {
    arguments(&[], &["script"], ["inline", "scripts"].map(|name| (name, Type::list(Type::String))))
});

static FILE: LazyLock<Block> = LazyLock::new(|| arguments(&["destination"], &["source", "content"], []));

pub(crate) static CONNECTION: LazyLock<Block> = LazyLock::new(|| {
    let strings = "type user password timeout script_path target_platform private_key certificate host_key \
        agent_identity proxy_scheme proxy_host proxy_user_name proxy_user_password bastion_host bastion_host_key \
        bastion_user bastion_password bastion_private_key bastion_certificate cacert";
    let numbers = ["port", "proxy_port", "bastion_port"].map(|name| (name, Type::Number));
    let switches = ["agent", "https", "insecure", "use_ntlm"].map(|name| (name, Type::Bool));
    arguments(&["host"], &strings.split_whitespace().collect::<Vec<_>>(), numbers.into_iter().chain(switches))
});

pub(crate) fn schema(provisioner: &Provisioner) -> Result<&'static Block, Diagnostic> {
    match &*provisioner.kind {
        "local-exec" => Ok(&LOCAL_EXEC),
        "remote-exec" => Ok(&REMOTE_EXEC),
        "file" => Ok(&FILE),
        other => {
            let detail = format!(
                "There is no provisioner \"{other}\", only \"local-exec\", \"remote-exec\" and \"file\"."
            );
            Err(Diagnostic::error("Unknown provisioner", detail).at(&provisioner.span))
        }
    }
}

/// A provisioner's arguments, and its connection over that of its resource or else null.
pub(crate) fn evaluate(
    place: &Place,
    provisioner: &Provisioner,
    shared: Option<&Connection>,
) -> Attempt<(Value, Value)> {
    let config = place.decode(&provisioner.body, place.eval.accept(schema(provisioner))?)?;
    let alternatives: &[&str] = match &*provisioner.kind {
        "remote-exec" => &["inline", "script", "scripts"],
        "file" => &["source", "content"],
        _ => &["command"],
    };
    let given: Vec<_> = alternatives
        .iter()
        .filter_map(|name| config.get_attr(name))
        .filter(|value| !value.is_null())
        .collect();
    // OpenTofu finds a null command only when it comes to run it.
    let may_lack = provisioner.kind == "local-exec" && place.eval.settings.phase != Phase::Apply;
    if (given.is_empty() && !may_lack) || given.iter().filter(|value| value.is_known()).count() > 1 {
        let detail = format!(
            "The \"{}\" provisioner takes exactly one of: {}.",
            provisioner.kind,
            alternatives.join(", ")
        );
        return Err(place
            .eval
            .fail(Diagnostic::error("Invalid provisioner arguments", detail).at(&provisioner.span)));
    }
    let bodies = shared.into_iter().chain(&provisioner.connection).map(|connection| connection.body.clone());
    let connection =
        bodies.reduce(|base, own| base.overridden_by(&own)).map(|body| place.decode(&body, &CONNECTION));
    let connection = connection.transpose()?.unwrap_or(Value::NULL);
    if provisioner.kind != "local-exec"
        && connection.get_attr("type").and_then(Value::as_str) == Some("winrm")
    {
        let detail = "nigari connects over SSH only. WinRM is not supported.";
        return Err(place
            .eval
            .fail(Diagnostic::error("Unsupported connection type", detail).at(&provisioner.span)));
    }
    Ok((config, connection))
}

/// The provisioners of one half of a change, in order. A deposed or tainted object is deleted without any.
pub(crate) fn of_change<'a>(
    outline: &Outline<'a>,
    prior: &State,
    change: &Change,
    half: Half,
) -> Vec<&'a Provisioner> {
    let block = outline.block_of(&change.addr.config()).and_then(|node| outline[node].block());
    let when = match half {
        Half::Put if change.action.creates() => ProvisionerWhen::Create,
        Half::Delete if change.deposed.is_none() && change.action != Action::CreateThenDelete => {
            ProvisionerWhen::Destroy
        }
        _ => return Vec::new(),
    };
    if half == Half::Delete
        && prior.object(&change.addr, None).is_some_and(|object| object.status == Status::Tainted)
    {
        return Vec::new();
    }
    match block {
        Some(block) => block.provisioners(when).collect(),
        None => removed::provisioning(outline.config, &change.addr)
            .into_iter()
            .flat_map(|removal| &removal.block.provisioners)
            .collect(),
    }
}
