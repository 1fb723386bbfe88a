//! Turns the `encryption` block and `TF_ENCRYPTION` into the ciphers that a command uses.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use nigari_config::{Config, Encrypted, EncryptionBlock, EncryptionPart, EncryptionTarget, RootModule};
use nigari_encryption::{Cipher, Encryption, KeyProvider, Keys, Method, is_encrypted};
use nigari_value::{Diagnostic, Diagnostics, Sources, Span, Value};

use crate::configuration::Directory;
use crate::context::{Context, variable};
use crate::error::{Error, OrFail, Result};
use crate::flags::VarArgs;

const VARIABLE: &str = "TF_ENCRYPTION";
const INVALID: &str = "Invalid encryption configuration";
const MAX_CHAIN: usize = 32;

/// The working directory's ciphers. They are made once a command, so that no key is fetched twice.
pub fn of(context: &Context, root: &RootModule) -> Result<Encryption> {
    if let Some(made) = context.encryption.get() {
        return Ok(made.clone());
    }
    let (mut block, mut hidden) = (root.module.encryption.clone().unwrap_or_default(), Sources::new());
    if let Some(text) = from_environment() {
        let loaded = EncryptionBlock::parse(VARIABLE, &text);
        hidden = loaded.sources;
        block.merge(loaded.value.ok_or_else(|| unquoted(loaded.diagnostics, &hidden))?);
    }
    let mut builder = Builder { root, block: &block, hidden: &hidden, providers: HashMap::new() };
    let encryption = builder.encryption(&context.dir).map_err(|errors| unquoted(errors, &hidden))?;
    if let Some((address, _)) =
        block.parts.iter().find(|(address, _)| address.starts_with("method.unencrypted."))
    {
        let detail =
            format!("With {address}, plain text is read or written. Remove it once the migration is done.");
        context.ui.warn("Unencrypted method configured", detail);
    }
    Ok(context.encryption.get_or_init(|| encryption).clone())
}

/// [`of`], for a command that needs nothing else of the configuration.
pub fn load(context: &Context, variables: &VarArgs) -> Result<Encryption> {
    match context.encryption.get() {
        Some(made) => Ok(made.clone()),
        None => of(context, &Directory::open(context, variables)?.root),
    }
}

/// For a saved plan that is plain text, and so needs no configuration here but what asks for encryption.
pub fn load_if_asked(context: &Context, variables: &VarArgs) -> Result<Encryption> {
    let root = RootModule::load(&context.dir, &Default::default()).value;
    if from_environment().is_some() || root.is_some_and(|root| root.module.encryption.is_some()) {
        return load(context, variables);
    }
    Ok(Encryption::default())
}

/// A state file that the user names, which may be plain text whatever the configuration says.
pub fn decrypt_state<'a>(
    context: &Context,
    variables: &VarArgs,
    bytes: &'a [u8],
    summary: &str,
) -> Result<Cow<'a, [u8]>> {
    if !is_encrypted(bytes) {
        return Ok(bytes.into());
    }
    Ok(load(context, variables)?.state.decrypt(bytes).or_fail(summary)?.plain)
}

/// Fails before any work is done if a key service or a program does not answer.
pub fn rehearse(encryption: &Encryption) -> Result {
    encryption.state.rehearse().or_fail("The state cannot be encrypted")?;
    encryption.plan.rehearse().or_fail("Plans cannot be encrypted")
}

/// A plan that has come without its directory must not leave a state in plain text.
pub fn require_if_planned(planned: &Config, here: &Encryption) -> Result {
    let block = planned.root().encryption.as_ref();
    if block.is_some_and(|block| block.targets.contains_key(&Encrypted::State)) && !here.state.is_configured()
    {
        let detail = "The plan was made with an encryption block for the state, and this directory has none.";
        return Err(Error::new("The plan cannot be applied", detail));
    }
    Ok(())
}

fn from_environment() -> Option<String> {
    variable(VARIABLE).filter(|text| !text.trim().is_empty())
}

/// The variable holds secrets, so an error gives its line and does not show it.
fn unquoted(mut diagnostics: Diagnostics, hidden: &Sources) -> Diagnostics {
    for diagnostic in diagnostics.iter_mut() {
        if let Some(span) = diagnostic.span.take_if(|span| span.file == VARIABLE) {
            diagnostic.detail = format!("At {}: {}", hidden.locate(&span), diagnostic.detail);
        }
    }
    diagnostics
}

/// Evaluates only the blocks that some target leads to.
struct Builder<'a> {
    root: &'a RootModule,
    block: &'a EncryptionBlock,
    hidden: &'a Sources,
    providers: HashMap<String, Arc<KeyProvider>>,
}

type Built<T> = std::result::Result<T, Diagnostics>;

impl<'a> Builder<'a> {
    fn encryption(&mut self, dir: &Path) -> Built<Encryption> {
        let mut all = Encryption::default();
        for (encrypted, target) in &self.block.targets {
            let (slot, name) = match encrypted {
                Encrypted::State => (&mut all.state, "state"),
                Encrypted::Plan => (&mut all.plan, "plan"),
                Encrypted::RemoteDefault => (&mut all.remote_default, "default"),
                Encrypted::RemoteState(name) => {
                    (all.remote_states.entry(name.to_string()).or_default(), "remote_state_data_source")
                }
            };
            *slot = Cipher::new(name, self.methods(target)?).in_folder(dir);
        }
        Ok(all)
    }

    fn methods(&mut self, first: &EncryptionTarget) -> Built<Vec<Method>> {
        let mut methods = Vec::new();
        for target in std::iter::successors(Some(first), |target| target.fallback.as_deref()) {
            let (address, span) = target.method_address()?;
            let part = self.part(&address, &span)?;
            if first.enforced && part.kind == "unencrypted" {
                let detail = format!("{address} cannot be used where encryption is enforced.");
                return Err(Diagnostic::error("Unencrypted method is forbidden", detail).at(&span).into());
            }
            methods.push(match self.method(part) {
                // An old passphrase need not be given once nothing is encrypted with it.
                Err(errors) if !methods.is_empty() => {
                    let causes = unquoted(errors, self.hidden).into_iter().map(|error| error.detail);
                    Method::unusable(address, Vec::from_iter(causes).join(" "))
                }
                method => method?,
            });
        }
        Ok(methods)
    }

    fn part(&self, address: &str, span: &Span) -> std::result::Result<&'a EncryptionPart, Diagnostic> {
        self.block.parts.get(address).ok_or_else(|| {
            let detail = format!("Neither the encryption block nor {VARIABLE} declares {address}.");
            Diagnostic::error("Undeclared reference", detail).at(span)
        })
    }

    fn method(&mut self, part: &EncryptionPart) -> Built<Method> {
        let arguments = self.root.encryption_arguments(part, "keys")?;
        let keys = arguments.keys.map(|(value, span)| self.keys(&value, &span, 0)).transpose()?;
        Method::new(&part.kind, &part.name, &arguments.others, keys)
            .map_err(|cause| invalid(cause, &part.span))
    }

    /// `depth` counts the providers that are chained to this one.
    fn keys(&mut self, value: &Value, span: &Span, depth: usize) -> Built<Keys> {
        let Some(address) = value.as_str().filter(|text| text.starts_with("key_provider.")) else {
            return Keys::given(value).map_err(|cause| invalid(cause, span));
        };
        if let Some(made) = self.providers.get(address) {
            return Ok(Keys::Provided(made.clone()));
        }
        if depth == MAX_CHAIN {
            let cause =
                format!("The chain of {address} is circular, or has more than {MAX_CHAIN} key providers.");
            return Err(invalid(cause, span));
        }
        let part = self.part(address, span)?;
        let arguments = self.root.encryption_arguments(part, "chain")?;
        let chain = arguments.keys.map(|(value, span)| self.keys(&value, &span, depth + 1)).transpose()?;
        let made = KeyProvider::new(&part.kind, &part.name, part.alias.as_deref(), &arguments.others, chain);
        let made = Arc::new(made.map_err(|cause| invalid(cause, &part.span))?);
        self.providers.insert(address.to_owned(), made.clone());
        Ok(Keys::Provided(made))
    }
}

fn invalid(cause: impl ToString, span: &Span) -> Diagnostics {
    Diagnostic::error(INVALID, cause.to_string()).at(span).into()
}
