//! `module` blocks.

use arcstr::ArcStr;
use nigari_lang::Expr;
use nigari_value::Span;

use super::{DependsOn, ProviderRef, Repetition, Table};
use crate::{Constraints, ModuleSource};

#[derive(Clone)]
pub struct ModuleCall {
    pub name: ArcStr,
    pub source: ModuleSource,
    /// The value of `source`, before it is normalised.
    pub source_text: ArcStr,
    pub version: Option<Constraints>,
    pub version_text: Option<ArcStr>,
    pub repetition: Repetition,
    pub depends_on: Vec<DependsOn>,
    pub providers: Vec<PassedProvider>,
    /// Every required variable of the child has one. Each names a variable, unless the call is overridden.
    pub arguments: Table<ArcStr, Argument>,
    /// If an override file changes the call, the names of the arguments that it had before.
    pub overridden: Option<Vec<ArcStr>>,
    pub span: Span,
}

#[derive(Clone)]
pub struct Argument {
    pub expr: Expr,
    /// Where the argument's name is written.
    pub span: Span,
}

/// One entry of a module call's `providers`.
#[derive(Clone)]
pub struct PassedProvider {
    pub in_child: ProviderRef,
    pub in_parent: ProviderRef,
}
