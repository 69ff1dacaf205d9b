package workspace

import (
	"cmp"
	"path/filepath"
	"strings"

	"pier/internal/home"
	"pier/policy"
)

// Config says where a View finds things.
type Config struct {
	Project Project // as the host names it
	// Tree and GitTree are Project.Root and Project.GitDir as this process reaches them.
	Tree, GitTree string
	// Mount is where the sandbox finds a tree that is not the project. Its paths go by their full names.
	Mount string
	// Held keeps the held changes. Without it no rule applies, as for a mount that the user made writable.
	Held string
	// Checkpoints keeps what was there before each change to the host. Without it nothing is saved.
	Checkpoints string
	// Private keeps the sandbox's own folders. Without it they cannot be entered.
	Private string
	// Seed starts the sandbox's node_modules as a copy of the host's, which must then be for the same platform.
	Seed bool
	// Original is the checkout to seed from, if this one is a [View.Clone] of it.
	Original *Project
	Rules    Rules
}

// A View is one tree as the policy lets it be seen and changed.
type View struct {
	// Git is the view of a git directory outside the project, or nil.
	Git *View
	// OnChange hears of each change just before it is made on the host. fresh says that nothing is at path yet.
	OnChange func(path string, fresh bool)

	config  Config
	mount   string // where the sandbox finds the tree
	origin  string // where the host does
	host    *tree
	private *tree
	store   *store
	rules   policy.Paths
	project *View // set in the view of a git directory

	original *View // see [Config.Original]

	mounts    map[string]*View // see heldMounts
	found     discoveries
	repos     map[string]*repo
	snapshots map[string]*snapshot
	seeded    map[string]bool
	unsettled map[string]struct{}

	removedLinks map[string]string // see noteRemoval

	snapshotMemory int
	approvedOnly   bool            // see [View.Approved]
	surveyed       map[string]bool // the folders whose links it has taken in
}

// Open returns the view for the host's own reads, and for held changes.
func Open(project Project, pier home.Dir, rules Rules) (*View, error) {
	return New(Config{
		Project: project, Tree: project.Root, GitTree: project.GitDir, Rules: rules,
		Held: project.HeldFolder(pier), Checkpoints: project.CheckpointFolder(pier),
	})
}

// New opens a view.
func New(config Config) (*View, error) {
	v, err := newView(config, config.Tree, config.Held, cmp.Or(config.Mount, ProjectMount), config.Project.Root)
	if err != nil {
		return nil, err
	}
	if config.Private != "" {
		v.private, err = openTree(config.Private)
	}
	if err == nil && config.GitTree != "" {
		if v.Git, err = newView(config, config.GitTree, filepath.Join(config.Held, "git"), GitMount, config.Project.GitDir); err == nil {
			v.Git.project = v
		}
	}
	if err == nil && config.Original != nil {
		err = v.openOriginal(*config.Original)
	}
	if err == nil {
		err = v.SetRules(config.Rules)
	}
	if err != nil {
		v.Close()
		return nil, err
	}
	v.record()
	return v, nil
}

func newView(config Config, dir, held, mount, origin string) (*View, error) {
	host, err := openTree(dir)
	if err != nil {
		return nil, err
	}
	v := &View{
		OnChange: func(string, bool) {},
		config:   config, mount: mount, origin: origin, host: host, store: newStore(held), mounts: map[string]*View{},
		repos: map[string]*repo{}, snapshots: map[string]*snapshot{}, seeded: map[string]bool{}, unsettled: map[string]struct{}{},
		found: discoveries{by: map[string][]policy.PathRule{}, repos: map[string][2]location{}, includes: map[string]bool{}},
	}
	if err := v.store.sync(); err != nil {
		v.Close()
		return nil, err
	}
	v.store.foreign = nil
	// A filter that was killed may have left changes half-way to the host.
	for path, r := range v.store.records {
		if r.State != unchanged && v.passes(path, r) {
			v.unsettled[path] = struct{}{}
		}
	}
	return v, nil
}

// Close releases the view's folders.
func (v *View) Close() {
	v.Recorder().Close()
	if v.Git != nil {
		v.Git.Close()
	}
	if v.original != nil {
		v.original.Close()
	}
	for _, mount := range v.mounts {
		mount.Close()
	}
	v.host.close()
	v.private.close()
	v.store.close()
}

// SetRules replaces the rules.
func (v *View) SetRules(rules Rules) (err error) {
	v.config.Rules, v.rules = rules, rules.Paths
	clear(v.snapshots)
	switch {
	case v.unguarded():
		v.rules, err = policy.NewPaths()
	case len(rules.HooksPaths) > 0:
		var holds []policy.PathRule
		for _, hooks := range rules.HooksPaths {
			holds = append(holds, v.globalHooks(hooks)...)
		}
		v.rules, err = v.rules.With(holds...)
	}
	if err != nil || v.Git == nil {
		return err
	}
	// The project's patterns say nothing of a folder outside it, but what freezes .git freezes this too.
	var frozen []policy.PathRule
	if rule := v.rules.Decide(".git", true).ReadOnly; rule != nil {
		everything := *rule
		everything.Pattern = "*"
		frozen = append(frozen, policy.PathRule{Kind: policy.ReadOnly, Rule: everything})
	}
	v.Git.rules, err = policy.NewPaths(frozen...)
	return err
}

// globalHooks holds the user's global hooks folder. A relative one is run in any repository, even one that is yet to be made.
func (v *View) globalHooks(hooks string) []policy.PathRule {
	pattern := "**" + policy.LiteralPattern(filepath.Clean(hooks))
	if filepath.IsAbs(hooks) {
		inside, ok := below(filepath.Clean(hooks), v.origin)
		if !ok {
			return nil
		}
		pattern = policy.LiteralPattern(inside)
	} else if strings.HasPrefix(hooks, "~") || !filepath.IsLocal(hooks) {
		return nil
	}
	return []policy.PathRule{{Kind: policy.Hold, Rule: policy.Rule{Pattern: pattern, Layer: policy.BuiltIn, File: "your core.hooksPath"}}}
}

func (v *View) unguarded() bool { return v.config.Held == "" }

func (v *View) onHost(path string) place { return place{v.host, path} }

// Name returns path as users know it: from the project's root, or in full if it lies outside.
func (v *View) Name(path string) string {
	if v.mount != ProjectMount {
		return Join(v.mount, path)
	}
	return path
}

// Refresh takes in what other processes did to the held changes, and returns the paths that may look different now.
func (v *View) Refresh() ([]string, error) {
	err := v.store.sync()
	paths := v.store.foreign
	v.store.foreign = nil
	return paths, err
}

// A class is everything that the rules say about one path.
type class struct {
	policy.PathDecision
	role gitRole
}

// classify decides by the path, and by the shape of the folders above it. folder covers links too, which can stand in for one.
func (v *View) classify(path string, folder bool) class {
	if path == "." || v.unguarded() {
		return class{}
	}
	c := class{PathDecision: v.decide(path, folder)}
	c.role = v.gitRole(path)
	if (c.role == gitHook || c.role == gitSteps) && c.Hold == nil && !v.rules.Exposed(path) {
		if c.Hold = gitRule(hooksRule); c.role == gitSteps {
			c.Hold = gitRule(stepsRule)
		}
	}
	if c.ReadOnly == nil {
		c.ReadOnly = v.otherCheckout(path, false)
	}
	return c
}

// decide adds the copies that editors make to what is hidden.
func (v *View) decide(path string, folder bool) policy.PathDecision {
	decision := v.decideByName(path, folder)
	if decision.Hide == nil && !folder {
		decision.Hide = v.hideOfOriginal(path)
	}
	return decision
}

// decideByName adds what was discovered in the tree to the policy's patterns.
func (v *View) decideByName(path string, folder bool) policy.PathDecision {
	decision := v.rules.Decide(path, folder)
	if v.found.rules == nil {
		return decision
	}
	found := v.found.rules.Decide(path, folder)
	if found.Hide == nil && found.Hold == nil || v.rules.Exposed(path) {
		return decision
	}
	if decision.Hide == nil {
		decision.Hide = found.Hide
	}
	if decision.Hold == nil {
		decision.Hold = found.Hold
	}
	return decision
}

// staged reports whether changes at the path go to the store first.
func (c class) staged() bool {
	return c.Hide != nil || c.Hold != nil || c.role.translated() && c.role != gitIndex
}

// Explain returns the rules that cover path, with those that follow from what is in the tree.
// folder says what to take it for if the host has no such path.
func (v *View) Explain(path string, folder bool) policy.PathDecision {
	v.Survey(".", nil)
	stat, err := v.onHost(path).stat()
	if err == nil {
		folder = !isRegular(&stat)
	}
	c := v.classify(path, folder)
	if c.role == gitConfig && c.Hold == nil {
		c.Hold = gitRule("git config that can start a program")
	}
	if entry, err := v.Stat(path); err == nil && c.Hide != nil && c.Hide.Default() && entry.frozen == nil && entry.source != fromStore {
		c.Hide = nil
	}
	for dir := path; c.Private != nil && dir != "."; dir, _ = split(dir) {
		if v.rules.Decide(dir, true).PrivateRoot {
			if !v.wantsPrivate(dir, c.Private, v.onHost(dir).isDir()) {
				c.Private = nil
			}
			break
		}
	}
	return c.PathDecision
}
