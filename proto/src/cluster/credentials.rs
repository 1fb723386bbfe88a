//! Recognises an error that credentials may have caused, so that either end can say whose they were.

use nigari_value::Diagnostic;

/// Providers and clouds have no code for it. Nothing but a hint depends on the answer.
pub fn speaks_of_credentials(error: &Diagnostic) -> bool {
    const WORDS: [&str; 25] = [
        "credential",
        "authenticat",
        "authoriz",
        "accessdenied",
        "access denied",
        "forbidden",
        "access key",
        "accesskey",
        "api key",
        "api token",
        "access token",
        "security token",
        "expiredtoken",
        "not logged in",
        "az login",
        "config profile",
        "(publickey",
        "invalidclienttokenid",
        "signaturedoesnotmatch",
        "permission denied on resource",
        "permission_denied",
        "invalid_grant",
        "vault token",
        "token or password",
        "no configuration has been provided",
    ];
    let text = format!("{} {}", error.summary, error.detail).to_lowercase();
    WORDS.iter().any(|word| text.contains(word))
}
