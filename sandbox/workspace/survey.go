package workspace

import (
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"pier/policy"
)

// discoveries are the rules that follow from what is in the host's tree: where a guarded link
// leads, and which files a git config has the host run or read.
type discoveries struct {
	by       map[string][]policy.PathRule // by the link, or the .git, that gives rise to them
	repos    map[string][2]location       // every .git and every bare git directory, with the folders that its config is in
	includes map[string]bool
	rules    *policy.Paths
	revision int

	// What waits for the end of Together.
	depth        int
	outdated     bool     // rules lags behind by
	covered      []string // by new rules, and so to be surveyed again
	reconfigured []string // the repositories whose config has changed
}

// ofConfig tells a repository's discoveries from those of a link at the same path.
const ofConfig = "/."

// Revision changes whenever a discovery changes the rules, after which any entry may look different.
func (v *View) Revision() int { return v.found.revision }

// discover sets the rules that source gives rise to. What they newly cover is surveyed in turn, for links there count too.
func (v *View) discover(source string, rules []policy.PathRule, targets []string) {
	d := &v.found
	if slices.Equal(d.by[source], rules) {
		return
	}
	if d.by[source] = rules; len(rules) == 0 {
		delete(d.by, source)
	}
	d.outdated, d.covered = true, append(d.covered, targets...)
}

// Together works the rules out once for all that work discovers. To do so for each link or config would take quadratic time.
func (v *View) Together(work func()) {
	d := &v.views()[0].found
	d.depth++
	work()
	for more := d.depth == 1; more; {
		more = slices.ContainsFunc(v.views(), (*View).catchUp)
	}
	d.depth--
}

// catchUp reports whether the rules changed, which may have led to more discoveries.
func (v *View) catchUp() bool {
	d := &v.found
	for _, source := range slices.Compact(slices.Sorted(slices.Values(d.reconfigured))) {
		v.surveyRepo(source)
	}
	d.reconfigured = nil
	if !d.outdated {
		return false
	}
	var all []policy.PathRule
	for _, source := range slices.Sorted(maps.Keys(d.by)) {
		all = append(all, d.by[source]...)
	}
	paths, err := policy.NewPaths(all...)
	if err != nil {
		// Too many, or too odd to write as patterns: nothing can be told to be safe.
		paths, _ = policy.NewPaths(discovered(policy.Hold, ".", "links that pier could not follow"))
	}
	targets := slices.Compact(slices.Sorted(slices.Values(d.covered)))
	d.rules, d.outdated, d.covered = &paths, false, nil
	d.revision++
	for _, target := range targets {
		v.notice(target, nil)
	}
	return true
}

func discovered(kind policy.PathKind, target, why string) policy.PathRule {
	pattern := "*"
	if target != "." {
		pattern = policy.LiteralPattern(target)
	}
	return policy.PathRule{Kind: kind, Rule: policy.Rule{Pattern: pattern, Layer: policy.BuiltIn, File: why}}
}

// Survey looks through the host's tree below dir for what adds rules, and calls enter before it reads each folder.
// It must have covered a folder before the sandbox may use it.
func (v *View) Survey(dir string, enter func(dir string)) {
	if !v.unguarded() {
		v.Together(func() { v.survey(dir, enter) })
	}
}

func (v *View) survey(dir string, enter func(dir string)) {
	if enter != nil {
		enter(dir)
	}
	files, _ := v.onHost(dir).list()
	bare := slices.ContainsFunc(files, func(file fs.DirEntry) bool { return named(file.Name(), "HEAD") }) && v.isGitDir(dir)
	if bare && !v.namedGitDir(dir) {
		v.surveyRepo(dir)
	}
	for _, file := range files {
		if name := file.Name(); !bare || !file.IsDir() || !named(name, "objects", "refs", "logs", "lfs") {
			v.surveyEntry(dir, name, file.Type(), enter)
		}
	}
}

func (v *View) surveyEntry(dir, name string, kind fs.FileMode, enter func(string)) {
	if named(name, ".git") {
		v.surveyRepo(Join(dir, name))
	}
	switch kind {
	case fs.ModeSymlink:
		v.surveyLink(Join(dir, name))
	case fs.ModeDir:
		path := Join(dir, name)
		if v.rules.Decide(path, true).PrivateRoot {
			// Asking for it fixes whether it is private before the sandbox can touch the index.
			if entry, err := v.Stat(path); err != nil || entry.Private() {
				return
			}
		}
		v.survey(path, enter)
	default:
		v.reserve(dir, name)
	}
}

// Notice is Survey for one path that has changed on the host.
func (v *View) Notice(path string, enter func(dir string)) {
	if !v.unguarded() {
		v.Together(func() { v.notice(path, enter) })
	}
}

func (v *View) notice(path string, enter func(dir string)) {
	if path == "." {
		v.survey(path, enter)
		return
	}
	for source := range v.found.by {
		if _, ok := below(source, path); ok && !v.onHost(strings.TrimSuffix(source, ofConfig)).mayExist() {
			v.discover(source, nil, nil)
		}
	}
	for source, folders := range v.found.repos {
		// Its git directory may have come or gone with a folder.
		_, gitMoved := below(folders[0].path, path)
		if _, moved := below(source, path); moved || gitMoved && folders[0].view == v {
			v.found.reconfigured = append(v.found.reconfigured, source)
		}
	}
	if stat, err := v.onHost(path).stat(); err == nil {
		if !isLink(&stat) {
			v.discover(path, nil, nil)
		}
		dir, name := split(path)
		v.surveyEntry(dir, name, info{name, stat}.Mode().Type(), enter)
	}
	if r := v.store.records[path]; r.State == stagedFile && v.gitRole(path) == gitConfig {
		// The sandbox is to see the user's change under its held one. If that fails, it goes on seeing its own.
		if now, err := v.onHost(path).digest(); err == nil && now != r.Base {
			_ = v.settle(path)
		}
	}
	if !v.Configures(path) {
		return
	}
	included, dir := v.found.includes[path], location{v, parentOf(path)}
	for _, view := range v.views() {
		for source, folders := range view.found.repos {
			if included || folders[0] == dir || folders[1] == dir {
				view.found.reconfigured = append(view.found.reconfigured, source)
			}
		}
	}
}

// Configures reports whether the bytes of the file at path bear on the rules. Of other files, only name and type do.
func (v *View) Configures(path string) bool {
	role := v.gitRole(path)
	return role == gitConfig || role == gitPointer || v.found.includes[path]
}

// surveyLinks is the part of Survey that can hide something, for one folder.
func (v *View) surveyLinks(dir string) {
	if v.surveyed[dir] {
		return
	} else if v.surveyed != nil {
		v.surveyed[dir] = true
	}
	files, _ := v.onHost(dir).list()
	v.Together(func() {
		for _, file := range files {
			if path := Join(dir, file.Name()); file.Type() == fs.ModeSymlink && v.decide(path, true).Hide != nil {
				v.surveyLink(path)
			}
		}
	})
}

// wayToHidden explains the hold on a link without which a file would show. It sorts after the other discoveries,
// so that a decision names it only if there is no other.
const wayToHidden = "the way to a hidden file"

// surveyLink passes a link's rules on to where it leads.
func (v *View) surveyLink(link string) {
	c := v.classify(link, true)
	held := c.Hold != nil && c.Hold.File != wayToHidden || c.role != noRole || v.shelters(link)
	var rules []policy.PathRule
	var targets []string
	if held || c.Hide != nil {
		_, name := split(link)
		targets = v.chase(parentOf(link), name)
		targets = slices.DeleteFunc(targets, func(target string) bool { return target == link })
	}
	for i, target := range targets {
		// A .git that is a link leads to a git directory, which its shape already guards.
		if held && (!v.isGitDir(target) || c.role != gitPointer) {
			rules = append(rules, discovered(policy.Hold, target, "the target of the link "+link))
		}
		if _, above := below(link, target); c.Hide != nil && i == len(targets)-1 && !above {
			if hide := v.rules.Decide(target, false).Hide; i == 0 && hide != nil && (c.Hide.Default() || !hide.Default()) {
				continue
			}
			for _, way := range append([]string{link}, targets[:i]...) {
				rules = append(rules, discovered(policy.Hold, way, wayToHidden))
			}
			rule := discovered(policy.Hide, target, "the target of the link "+link)
			if !c.Hide.Default() {
				rule.Rule.Layer, rule.Rule.File, rule.Rule.Line = c.Hide.Layer, c.Hide.File, c.Hide.Line
			}
			rules = append(rules, rule)
		}
	}
	v.discover(link, rules, targets)
}

// chase follows name from dir as the host would. It returns the links on the way and, last, the
// end, which need not exist; of these, only those in the tree.
func (v *View) chase(dir, name string) (passed []string) {
	at := absolute(v.origin, dir)
	if strings.HasPrefix(name, "/") {
		at = "/"
	}
	for rest := strings.Split(name, "/"); len(rest) > 0; {
		if len(passed) > maxLinks {
			return passed
		}
		at, rest = path.Join(at, rest[0]), rest[1:]
		inside, ok := below(at, v.origin)
		if !ok {
			continue
		}
		if target, err := v.onHost(inside).readlink(); err == nil {
			passed = append(passed, inside)
			if at = path.Dir(at); strings.HasPrefix(target, "/") {
				at = "/"
			}
			rest = append(strings.Split(target, "/"), rest...)
		}
	}
	if inside, ok := below(at, v.origin); ok {
		passed = append(passed, inside)
	}
	return passed
}

// surveyRepo holds what the config of a repository names. source is its .git, or the bare directory.
func (v *View) surveyRepo(source string) {
	top, git := source, location{v, source}
	if dir, name := split(source); named(name, ".git") {
		top, git = dir, v.gitDirOf(dir)
	}
	if v.found.repos[source] = [2]location{git, git.common()}; !v.onHost(source).mayExist() {
		delete(v.found.repos, source)
	}
	var rules []policy.PathRule
	targets, complete := v.namedByConfig(top, git)
	if !complete {
		rules = append(rules, discovered(policy.Hold, ".", "the git config of "+source+" is too large to tell what it runs"))
	}
	for _, target := range targets {
		rules = append(rules, discovered(policy.Hold, target, "named by the git config of "+source))
	}
	// No link may come on the way to a submodule's checkout, or git would check it out wherever that leads.
	if config, err := git.file("config").read(maxGitFile); err == nil && git.view == v && configuredWorktree(config) != "" {
		for _, passed := range v.chase(git.path, configuredWorktree(config)) {
			rules = append(rules, discovered(policy.Hold, Join(passed, ".pier"), "the checkout of "+source))
		}
	}
	// Nor on the way to a git directory, or another repository's config would come to apply here.
	if git.view == v && git.path != source && !v.insideGitDir(git.path) {
		rules = append(rules, discovered(policy.Hold, Join(git.path, ".pier"), "the git directory of "+source))
	}
	v.discover(source+ofConfig, rules, targets)
}
