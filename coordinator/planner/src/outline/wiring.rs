//! Finds what each node of an outline reads and waits for.

use foldhash::HashMap;
use nigari_config::{Import, KeySite, ModuleId, ProvisionerWhen};
use nigari_graph::Schemas;
use nigari_state::State;
use nigari_value::addr::{ConfigResource, Mode};
use nigari_value::{Diagnostic, Diagnostics};

use super::{Block, Kind, NodeId, Outline, Read, Reader};
use crate::provisioners;

impl<'a> Outline<'a> {
    pub(super) fn wire(&mut self, schemas: &Schemas, state: &State, found: &mut Diagnostics) {
        let mut imports = self.import_waits(found);
        for id in self.ids() {
            let (reads, mirrors) = self.own_reads(id, schemas, found);
            // A variable's validations, and what runs once an object exists, may name their own block.
            let (sibling_reads, reads): (Vec<_>, Vec<_>) =
                reads.into_iter().partition(|read| read.node == id);
            let argument_reads = self.argument_reads(id, found);
            let mut waits: Vec<_> = reads.iter().chain(&argument_reads).map(|read| read.node).collect();
            waits.extend(self.implied_waits(id, state));
            if let Some(more) = imports.remove(&id) {
                self.waits_without_imports.push((id, waits.clone()));
                waits.extend(more);
            }
            waits.sort_unstable();
            waits.dedup();
            let node = &mut self.nodes[id.index()];
            (node.reads, node.argument_reads, node.waits, node.mirrors) =
                (reads, argument_reads, waits, mirrors);
            node.sibling_reads = sibling_reads;
        }
    }

    fn own_reads(
        &self,
        id: NodeId,
        schemas: &Schemas,
        found: &mut Diagnostics,
    ) -> (Vec<Read>, Option<NodeId>) {
        let node = &self[id];
        let check = match &node.kind {
            Kind::Check(check) => Some(check.name.as_str()),
            Kind::Resource(block) => block.config.check.as_deref(),
            _ => None,
        };
        let mut reader = Reader::new(self, &self.config[node.module], check);
        let mut mirrors = None;
        match &node.kind {
            Kind::Variable(variable) => reader.conditions(&variable.validations),
            Kind::Local(local) => reader.expr(&local.expr),
            Kind::Output(output) => {
                reader.expr(&output.expr);
                reader.depends_on(&output.depends_on);
                reader.conditions(&output.preconditions);
            }
            Kind::Resource(block) => {
                mirrors = reader.repetition(&block.config.repetition);
                self.read_block(id, block, &mut reader);
            }
            Kind::Check(check) => {
                reader.conditions(&check.asserts);
                reader.reads.extend(
                    check.data.iter().filter_map(|data| self.resource(node.module, data)).map(Read::whole),
                );
            }
            Kind::Call(callee) => {
                mirrors = reader.repetition(&callee.call.repetition);
                reader.depends_on(&callee.call.depends_on);
                callee
                    .call
                    .providers
                    .iter()
                    .filter_map(|passed| passed.in_parent.key.as_ref())
                    .for_each(|key| reader.latently(|reader| reader.expr(key)));
            }
            Kind::Provider(addr, Some(block)) => {
                if let Some(schema) = schemas.get(&addr.source) {
                    // One that nothing uses is never evaluated.
                    reader.latently(|reader| reader.body(&block.body, &schema.provider));
                }
            }
            Kind::Provider(_, None) | Kind::Complete(_) | Kind::Orphan(_) => {}
        }
        found.extend(reader.found);
        (reader.reads, mirrors)
    }

    fn read_block(&self, id: NodeId, block: &Block<'a>, reader: &mut Reader) {
        let config = block.config;
        // Only an instance can refer to itself, so the arguments may if there is none.
        let in_repetition = reader.reads.len();
        reader.body(&config.body, &block.schema.block);
        reader.conditions(&config.preconditions);
        config.lifecycle.prevent_destroy.iter().for_each(|expr| reader.expr(expr));
        config
            .provider
            .key
            .iter()
            .filter(|key| key.site == KeySite::Block)
            .for_each(|key| reader.latently(|reader| reader.expr(&key.expr)));
        if let Some((position, read)) = reader.reads.iter().enumerate().find(|(_, read)| read.node == id) {
            let detail = format!("The configuration of {} cannot refer to itself.", config.addr);
            let span = read.traversal.as_ref().map_or(&config.span, |traversal| &traversal.span);
            let error = block
                .self_reference
                .get_or_init(|| Diagnostic::error("Block refers to itself", detail).at(span));
            reader.found.extend((position < in_repetition).then(|| error.clone()));
        }
        reader.depends_on(&config.depends_on);
        config.lifecycle.replace_triggered_by.iter().for_each(|trigger| reader.trigger(trigger));
        reader.own = Some(id);
        reader.conditions(&config.postconditions);
        // No provisioner may use it, or each may set its arguments anew.
        if let Some(shared) = &config.connection {
            reader.latently(|reader| reader.body(&shared.body, &provisioners::CONNECTION));
        }
        for provisioner in &config.provisioners {
            let earlier = reader.reads.len();
            provisioner.connection.iter().for_each(|own| reader.body(&own.body, &provisioners::CONNECTION));
            if let Ok(schema) = provisioners::schema(provisioner) {
                reader.body(&provisioner.body, schema);
            }
            if provisioner.when == ProvisionerWhen::Destroy {
                reader.reads.truncate(earlier);
            }
        }
        reader.reads.extend(self.provider(&config.provider.config).map(Read::whole));
    }

    fn argument_reads(&self, id: NodeId, found: &mut Diagnostics) -> Vec<Read> {
        let module = self[id].module;
        let (Kind::Variable(variable), Some(parent)) = (&self[id].kind, self.config[module].parent) else {
            return Vec::new();
        };
        let mut reader = Reader::new(self, &self.config[parent], None);
        if let Some(argument) =
            self.config.call_of(module).and_then(|call| call.arguments.get(&variable.name))
        {
            reader.expr(&argument.expr);
        }
        found.extend(reader.found);
        reader.reads
    }

    /// The order that no expression shows: modules around their contents, and providers before their objects.
    fn implied_waits(&self, id: NodeId, state: &State) -> Vec<NodeId> {
        let node = &self[id];
        let mut waits: Vec<_> = self.call_of(node.module).into_iter().collect();
        match &node.kind {
            Kind::Complete(callee) => {
                let path = &self.config[callee.module].path;
                waits.push(id.expansion());
                waits.extend(self.nodes_of(callee.module));
                waits.extend(self.orphans.iter().filter(|(addr, _)| addr.module == *path).map(|(_, &id)| id));
            }
            Kind::Orphan(addr) if addr.resource.mode == Mode::Managed => {
                waits.extend(
                    state.resources_of(addr).filter_map(|(_, resource)| self.provider(&resource.provider)),
                );
            }
            _ => {}
        }
        waits
    }

    /// A block is planned after whatever its imports read.
    fn import_waits(&self, found: &mut Diagnostics) -> HashMap<NodeId, Vec<NodeId>> {
        let mut waits: HashMap<_, Vec<_>> = HashMap::default();
        for import in &self.config.root().imports {
            let mut reader = Reader::new(self, &self.config[ModuleId::ROOT], None);
            import.for_each.iter().for_each(|expr| reader.expr(expr));
            let keys = import.to.module.iter().map(|(_, key)| key).chain([&import.to.key]);
            reader.latently(|reader| keys.flatten().chain([&import.id]).for_each(|expr| reader.expr(expr)));
            found.extend(reader.found);
            if let Ok(target) = self.import_target(import) {
                let reads = reader.reads.iter().map(|read| read.node);
                waits.entry(target).or_default().extend(reads.filter(|&read| read != target));
            }
        }
        waits
    }

    pub fn import_target(&self, import: &Import) -> Result<NodeId, Diagnostic> {
        let module = import.to.module.iter().map(|(name, _)| name.clone()).collect();
        let addr = ConfigResource { module, resource: import.to.resource.clone() };
        self.block_of(&addr).ok_or_else(|| {
            let detail = format!("To import into {addr}, write a resource block for it first.");
            Diagnostic::error("Import target is not declared", detail).at(&import.to.span)
        })
    }
}
