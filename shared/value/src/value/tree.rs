//! A value as a tree: looking up, walking and rewriting its parts, and moving marks off and on them.

use arcstr::ArcStr;

use crate::{Kind, Marks, Path, PathStep, Type, Value};

impl Value {
    /// The part one step down. Attribute and key steps are interchangeable.
    pub fn step(&self, step: &PathStep) -> Option<&Value> {
        match (step, self.kind()) {
            (PathStep::Attr(name) | PathStep::Key(name), _) => self.get_attr(name),
            (PathStep::Index(index), Kind::List(items) | Kind::Tuple(items)) => items.get(*index),
            (PathStep::Element(element), Kind::Set(items)) => items.iter().find(|item| *item == element),
            _ => None,
        }
    }

    /// The part at a path, without the marks of what holds it. `None` also past a null or an unknown.
    pub fn lookup(&self, path: &[PathStep]) -> Option<&Value> {
        path.iter().try_fold(self, Self::step)
    }

    /// The values directly inside, each with the step to it.
    pub fn children(&self) -> impl Iterator<Item = (PathStep, &Value)> {
        let items =
            self.as_items().unwrap_or_default().iter().enumerate().map(|(index, item)| match self.kind() {
                Kind::Set(_) => (PathStep::Element(item.clone()), item),
                _ => (PathStep::Index(index), item),
            });
        items.chain(self.as_entries().unwrap_or_default().iter().map(|(key, value)| match self.kind() {
            Kind::Map(_) => (PathStep::Key(key.clone()), value),
            _ => (PathStep::Attr(key.clone()), value),
        }))
    }

    /// The same container, with the same marks, around changed values. Any other value is unchanged.
    #[must_use]
    pub fn map_children(&self, mut change: impl FnMut(PathStep, &Value) -> Value) -> Value {
        let children: Vec<_> = self.children().map(|(step, child)| change(step, child)).collect();
        let element = || self.ty().element().cloned().unwrap_or(Type::Dynamic);
        let rebuilt = match self.kind() {
            Kind::List(_) => Self::list(element(), children),
            Kind::Set(_) => Self::set(element(), children),
            Kind::Tuple(_) => Self::tuple(children),
            Kind::Map(entries) => Self::map(element(), entries.keys().zip(children)),
            Kind::Object(entries) => Self::object(entries.keys().zip(children)),
            _ => self.clone(),
        };
        rebuilt.with_marks(self.marks)
    }

    /// An object with one attribute set or added.
    #[must_use]
    pub fn with_attr(&self, name: impl Into<ArcStr>, value: Value) -> Value {
        let attributes = self.as_entries().unwrap_or_default().iter().cloned();
        Self::object(attributes.chain([(name.into(), value)])).with_marks(self.marks)
    }

    /// Visits each part before the parts inside it, and those only if `visit` returns true.
    pub fn walk(&self, mut visit: impl FnMut(&Path, &Value) -> bool) {
        self.walk_at(&mut Path::root(), &mut visit);
    }

    fn walk_at(&self, path: &mut Path, visit: &mut dyn FnMut(&Path, &Value) -> bool) {
        if visit(path, self) {
            for (step, child) in self.children() {
                path.push(step);
                child.walk_at(path, visit);
                path.pop();
            }
        }
    }

    /// Rewrites each part after the parts inside it.
    #[must_use]
    pub fn transform(&self, mut change: impl FnMut(&Path, Value) -> Value) -> Value {
        self.transform_at(&mut Path::root(), &mut change)
    }

    fn transform_at(&self, path: &mut Path, change: &mut dyn FnMut(&Path, Value) -> Value) -> Value {
        let rebuilt = self.map_children(|step, child| {
            path.push(step);
            let child = child.transform_at(path, change);
            path.pop();
            child
        });
        change(path, rebuilt)
    }

    /// Each unknown becomes a null of its type.
    #[must_use]
    pub fn unknown_as_null(&self) -> Value {
        match self.kind() {
            _ if self.is_wholly_known() => self.clone(),
            Kind::Unknown(unknown) => Self::null(unknown.ty().clone()).with_marks(self.marks),
            _ => self.map_children(|_, child| child.unknown_as_null()),
        }
    }

    /// Removes all marks at every depth.
    #[must_use]
    pub fn unmarked_deep(&self) -> Value {
        if self.summary().marks.is_empty() {
            self.clone().unmark().0
        } else {
            self.map_children(|_, child| child.unmarked_deep()).unmark().0
        }
    }

    /// Removes these marks at every depth.
    #[must_use]
    pub fn without_marks(&self, marks: Marks) -> Value {
        let inside = self.summary().marks;
        let value = match inside.without(marks) == inside {
            true => self.clone(),
            false => self.map_children(|_, child| child.without_marks(marks)),
        };
        value.unmark().0.with_marks(self.marks.without(marks))
    }

    /// The marked parts, outermost first.
    pub fn marked_paths(&self) -> Vec<(Path, Marks)> {
        let mut paths = Vec::new();
        self.walk(|path, part| {
            if !part.marks.is_empty() {
                paths.push((path.clone(), part.marks));
            }
            !part.summary().marks.is_empty()
        });
        paths
    }

    /// The paths of the parts that are marked sensitive.
    pub fn sensitive_paths(&self) -> Vec<Path> {
        self.marked_paths()
            .into_iter()
            .filter(|(_, marks)| marks.is_sensitive())
            .map(|(path, _)| path)
            .collect()
    }

    /// Adds marks as [`Value::marked_paths`] lists them. Paths that lead nowhere are ignored.
    #[must_use]
    pub fn mark_paths(&self, paths: &[(Path, Marks)]) -> Value {
        self.mark_below(paths.iter().map(|(path, marks)| (&path[..], *marks)).collect())
    }

    /// Marks the parts at these paths sensitive.
    #[must_use]
    pub fn mark_sensitive(&self, paths: &[Path]) -> Value {
        self.mark_below(paths.iter().map(|path| (&path[..], Marks::SENSITIVE)).collect())
    }

    fn mark_below(&self, paths: Vec<(&[PathStep], Marks)>) -> Value {
        // A name is found whether the path has it as an attribute or as a key.
        let canonical =
            |step: &PathStep| step.name().map_or_else(|| step.clone(), |name| PathStep::Key(name.clone()));
        let mut own = Marks::NONE;
        let mut by_step = foldhash::HashMap::<PathStep, Vec<_>>::default();
        for (path, marks) in paths {
            match path.split_first() {
                None => own |= marks,
                Some((step, rest)) => by_step.entry(canonical(step)).or_default().push((rest, marks)),
            }
        }
        if by_step.is_empty() {
            return self.clone().with_marks(own);
        }
        self.map_children(|step, child| {
            child.mark_below(by_step.remove(&canonical(&step)).unwrap_or_default())
        })
        .with_marks(own)
    }
}
