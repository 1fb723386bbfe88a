//! The stored forms of a plan's changes, and of the graph of their operations.

use nigari_value::Value;

use crate::stored::{Bytes, DeferralReason, DeposedKey, InstanceAddr, OpId, Path};

crate::stored! {
    pub struct Change for crate::Change {
        addr: InstanceAddr,
        previous_addr: Option<InstanceAddr>,
        deposed: Option<DeposedKey>,
        provider: ProviderId,
        action: Action,
        reason: Option<Reason>,
        before: Value,
        after: Value,
        replace_paths: Vec<Path>,
        private: Bytes,
        settled: bool,
        importing: Option<String>,
        depose_as: Option<DeposedKey>,
        #[serde(default)]
        import_identity: Option<Value>,
    }
    pub struct OutputChange for crate::OutputChange {
        name: String,
        action: Action,
        before: Value,
        after: Value,
        before_sensitive: bool,
        after_sensitive: bool,
    }
    pub struct Deferred for crate::Deferred { address: String, reason: DeferralReason, change: Option<Change> }
    enum Action for crate::Action {
        NoOp,
        Create,
        Read,
        Update,
        DeleteThenCreate,
        CreateThenDelete,
        Delete,
        Forget,
        ForgetThenCreate,
    }
    enum Reason for crate::Reason {
        ReplaceBecauseTainted,
        ReplaceBecauseCannotUpdate,
        ReplaceByRequest,
        ReplaceByTriggers,
        DeleteBecauseNoResourceConfig,
        DeleteBecauseWrongRepetition,
        DeleteBecauseCountIndex,
        DeleteBecauseEachKey,
        DeleteBecauseEnabledFalse,
        DeleteBecauseNoModule,
        DeleteBecauseNoMoveTarget,
        ReadBecauseConfigUnknown,
        ReadBecauseDependencyPending,
        ReadBecauseCheckNested,
        ForgetBecauseOfConfig,
        ForgetBecauseOfState,
    }

    pub struct Graph for crate::Graph { operations: Vec<Operation>, successors: Adjacency }
    struct Adjacency for crate::graph::Adjacency { ends: Vec<u32>, targets: Vec<OpId> }
    enum Operation for crate::Operation {
        OpenProvider(provider: ProviderId),
        CloseProvider(provider: ProviderId),
        Desired(change: ChangeId),
        FinalPlan(change: ChangeId),
        Apply(change: ChangeId, half: Half),
        Provision(change: ChangeId, half: Half, index: u32),
        ReadData(change: ChangeId),
        OpenEphemeral(ephemeral: EphemeralId),
        CloseEphemeral(ephemeral: EphemeralId),
        Forget(change: ChangeId),
        Conditions(change: ChangeId),
        Join,
        Barrier,
        Evaluate(value: ValueId),
    }
    enum Half for crate::Half { Put, Delete }
    pub struct ProviderId(u32) for crate::ProviderId;
    struct ChangeId(u32) for crate::ChangeId;
    struct EphemeralId(u32) for crate::EphemeralId;
    struct ValueId(u32) for crate::ValueId;
}
