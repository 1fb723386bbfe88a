//! Provisioners: `local-exec`, and `remote-exec` and `file` over SSH.

mod arguments;
mod console;
mod local_exec;
mod ration;
mod ssh;

use nigari_graph::{Outcome, ProvisionCall};
use nigari_value::{Diagnostic, Severity};

use self::arguments::{Arguments, InvalidArgument};
use self::console::Console;
use crate::actor::Printer;
use crate::lifecycle::Report;
use crate::provider::Halt;
use crate::site::Site;

#[derive(Debug, thiserror::Error)]
enum ProvisionError {
    #[error("There is no such provisioner: nigari has local-exec, remote-exec and file.")]
    Unknown,
    #[error("{0}")]
    Invalid(#[from] InvalidArgument),
    #[error("{0}")]
    Local(#[from] local_exec::CommandError),
    #[error("{0}")]
    Ssh(#[from] ssh::SshError),
    #[error("It was interrupted.")]
    Interrupted,
}

/// Runs a provisioner until it ends or `interrupted` resolves, and gives each line of its output to `printer`.
pub(crate) async fn provision(
    call: &ProvisionCall,
    site: &Site,
    printer: Printer,
    interrupted: impl Future<Output = ()>,
    report: &mut Report,
) -> Result<Outcome, Halt> {
    let mut console = Console::new(call.config.deep_marks(), printer);
    let (arguments, connection) = (Arguments(&call.config), Arguments(&call.connection));
    let work = async {
        match call.provisioner.as_str() {
            "local-exec" => local_exec::run(arguments, site, &mut console).await,
            "remote-exec" => Box::pin(ssh::remote_exec(arguments, connection, site, &mut console)).await,
            "file" => Box::pin(ssh::file(arguments, connection, site, &mut console)).await,
            _ => Err(ProvisionError::Unknown),
        }
    };
    let result = tokio::select! {
        biased;
        () = interrupted => Err(ProvisionError::Interrupted),
        result = work => result,
    };
    console.flush();
    if let Err(error) = result {
        let tolerated = call.continue_on_failure && !matches!(error, ProvisionError::Interrupted);
        let severity = if tolerated { Severity::Warning } else { Severity::Error };
        let summary = format!("The {} provisioner failed", call.provisioner);
        report.diagnostics.push(Diagnostic::new(severity, summary, format!("{error}{}", console.ending())));
        if !tolerated {
            return Ok(Outcome::Failed);
        }
    }
    report.edits.clone_from(&call.on_success);
    Ok(Outcome::Done)
}
