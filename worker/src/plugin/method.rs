//! The methods of the plugin protocols, under the names that each version gives them.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Protocol {
    V5,
    V6,
}

/// A method's gRPC path in protocol 5 and in protocol 6.
#[derive(Clone, Copy)]
pub(crate) struct Method(&'static str, &'static str);

impl Method {
    pub fn path(self, protocol: Protocol) -> &'static str {
        match protocol {
            Protocol::V5 => self.0,
            Protocol::V6 => self.1,
        }
    }
}

macro_rules! method {
    ($both:literal) => {
        method!($both, $both)
    };
    ($five:literal, $six:literal) => {
        Method(concat!("/tfplugin5.Provider/", $five), concat!("/tfplugin6.Provider/", $six))
    };
}

pub const SCHEMAS: Method = method!("GetSchema", "GetProviderSchema");
pub const IDENTITY_SCHEMAS: Method = method!("GetResourceIdentitySchemas");
pub const VALIDATE_PROVIDER: Method = method!("PrepareProviderConfig", "ValidateProviderConfig");
pub const VALIDATE_MANAGED: Method = method!("ValidateResourceTypeConfig", "ValidateResourceConfig");
pub const VALIDATE_DATA: Method = method!("ValidateDataSourceConfig", "ValidateDataResourceConfig");
pub const VALIDATE_EPHEMERAL: Method = method!("ValidateEphemeralResourceConfig");
pub const CONFIGURE: Method = method!("Configure", "ConfigureProvider");
pub const UPGRADE: Method = method!("UpgradeResourceState");
pub const UPGRADE_IDENTITY: Method = method!("UpgradeResourceIdentity");
pub const READ: Method = method!("ReadResource");
pub const PLAN: Method = method!("PlanResourceChange");
pub const APPLY: Method = method!("ApplyResourceChange");
pub const IMPORT: Method = method!("ImportResourceState");
pub const MOVE: Method = method!("MoveResourceState");
pub const READ_DATA: Method = method!("ReadDataSource");
pub const OPEN: Method = method!("OpenEphemeralResource");
pub const RENEW: Method = method!("RenewEphemeralResource");
pub const CLOSE: Method = method!("CloseEphemeralResource");
pub const FUNCTIONS: Method = method!("GetFunctions");
pub const CALL_FUNCTION: Method = method!("CallFunction");
pub const STOP: Method = method!("Stop", "StopProvider");
