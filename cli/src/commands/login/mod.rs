//! `nigari login` and `nigari logout`: get a token for a host of registries or workspaces, and forget it.

mod oauth;

use std::process::{Command, Stdio};

use nigari_http::{Client, Request, Settings, Url, under};
use nigari_install::{CliConfig, Host, TokenStore};
use serde_json::Value;

use self::oauth::Authorization;
use crate::context::{Context, variable};
use crate::error::{Error, OrFail, Result};
use crate::flags::InputArgs;
use crate::ui::Echo;

#[derive(clap::Args)]
pub struct Args {
    /// A host name, such as app.terraform.io
    host: String,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(clap::Args)]
pub struct LogoutArgs {
    /// A host name, such as app.terraform.io
    host: String,
}

enum Method {
    OAuth(Box<Authorization>),
    /// The user makes a token on the host's own page. This is the address of its API.
    Paste(Url),
}

pub fn run(args: Args, context: &Context) -> Result {
    if !args.input.enabled() {
        let detail = "Input is disabled. Set a TF_TOKEN_* variable, or write a credentials block, instead.";
        return Err(Error::new("Login is an interactive command", detail));
    }
    let host = Host::parse(&args.host).or_fail("Invalid hostname")?;
    let failed = format!("Cannot log in to {host}");
    let config = CliConfig::load(&context.original_dir)?;
    let store = TokenStore::find(&host, &config).or_fail(&failed)?;
    let client = Client::new(Settings::default()).or_fail(&failed)?;
    let offer = host.discover(&config, &client, None).or_fail(&failed)?;
    let method =
        match (offer.get("login.v1").map(|service| Authorization::new(service, &offer)), offer.url("tfe.v2"))
        {
            (Some(Ok(authorization)), _) => Method::OAuth(Box::new(authorization)),
            (_, Some(api)) => Method::Paste(api),
            (Some(Err(problem)), None) => {
                return Err(Error::new(failed, format!("Its service login.v1 {problem}.")));
            }
            (None, None) => {
                return Err(Error::new(failed, "It offers neither of the services login.v1 and tfe.v2."));
            }
        };
    let explanation = format!("This takes a web browser. The token will be kept in {store}.");
    if !context.ui.confirm(&format!("Get a token for {host}?"), &explanation)? {
        return Err(Error::new("Login cancelled", "No token was stored."));
    }
    let token = match method {
        Method::OAuth(authorization) => authorization.obtain(&client, &|page| visit(context, page)),
        Method::Paste(api) => paste(context, &client, &host, &api),
    };
    store.set(Some(&token?)).or_fail("Cannot save the token")?;
    context.ui.line(format_args!("Success! Logged in to {host}."));
    Ok(())
}

pub fn logout(args: LogoutArgs, context: &Context) -> Result {
    let host = Host::parse(&args.host).or_fail("Invalid hostname")?;
    let failed = format!("Cannot log out of {host}");
    let config = CliConfig::load(&context.original_dir)?;
    let store = TokenStore::find(&host, &config).or_fail(&failed)?;
    if store.is_empty() {
        context.ui.line(format_args!("No credentials for {host} are stored."));
        return Ok(());
    }
    let place = store.to_string();
    store.set(None).or_fail(failed)?;
    context.ui.line(format_args!(
        "Success! Removed the token for {host} from {place}. The host has not revoked it."
    ));
    Ok(())
}

fn paste(context: &Context, client: &Client, host: &Host, api: &Url) -> Result<String> {
    const FAILED: &str = "Cannot check the token";
    visit(context, &api.join("/app/settings/tokens?source=terraform-login").or_fail(FAILED)?);
    let token = context.ui.ask(
        &format!("Token for {host}:"),
        "Create one on that page, and paste it here.",
        Echo::Hidden,
    )?;
    let request =
        Request::get(under(api, ["account", "details"])).header("accept", "application/vnd.api+json");
    let response = client.send(&request.bearer(token.trim())).or_fail(FAILED)?;
    if !response.status.is_success() {
        let summary = if response.status.as_u16() == 401 { "The token is invalid" } else { FAILED };
        return Err(Error::new(summary, format!("{host} answered {}.", response.status)));
    }
    let account: Value = response.json().or_fail(FAILED)?;
    if let Some(name) = account["data"]["attributes"]["username"].as_str() {
        context.ui.line(format_args!("It is a token of the user {}.", name.escape_debug()));
    }
    Ok(token.trim().to_owned())
}

/// Without a browser, the user opens the page.
fn visit(context: &Context, page: &Url) {
    context.ui.line(format_args!("Go on at this page, which a browser may now open:\n    {page}"));
    let usual = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
    let mut opener = Command::new(variable("BROWSER").as_deref().unwrap_or(usual));
    if let Err(error) =
        opener.arg(page.as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
    {
        tracing::debug!(%error, "no browser");
    }
}
