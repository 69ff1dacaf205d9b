package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// A work is one workload, which records one or more figures.
type work struct {
	name, group string
	peers       string // those that can do it
	via         string // the one interface that it has, if it has only one
	run         func(*trial)
}

func works() []work {
	const both = "pi codex"
	return []work{
		{name: "start", group: "race", peers: both, run: start},
		{name: "cold", group: "race", peers: both, run: cold},
		{name: "bash", group: "race", peers: both, run: bashTurns},
		{name: "files", group: "race", peers: "pi", run: fileTurns},
		{name: "long", group: "race", peers: both, run: longRun},
		{name: "resume", group: "race", peers: "pi", run: resume},
		{name: "tree", group: "race", peers: both, run: manyFiles},
		{name: "flood", group: "race", peers: both, run: flood},
		{name: "stream", group: "race", peers: both, run: stream},

		{name: "terminal", group: "beyond", peers: "pi", via: "terminal", run: terminal},
		{name: "extension", group: "beyond", peers: "pi", run: guardingExtension},
		{name: "filter", group: "beyond", run: filter},
		{name: "build", group: "beyond", run: goBuild},
		{name: "proxy", group: "beyond", run: proxy},
		{name: "undo", group: "beyond", via: "print", run: undo},
		{name: "batch", group: "beyond", via: "print", run: batch},

		{name: "gosrc", group: "large", peers: both, run: goSource},
		{name: "npm", group: "large", run: npmInstall},
		{name: "session", group: "large", peers: "pi", run: largeSession},
		{name: "history", group: "large", peers: "pi", via: "terminal", run: sessionTree},
		{name: "skills", group: "large", peers: both, run: manySkills},
		{name: "rules", group: "large", peers: both, run: manyRules},
		{name: "tenfold", group: "large", peers: "pi", run: tenfold},
	}
}

// A selection stands for every combination of its lists.
type selection struct{ work, engines, interfaces []string }

type options struct {
	selections       []selection
	peers            []string
	runs             int
	scale            float64
	image, bin, json string
}

func parse(args []string, stderr io.Writer) (o options, err error) {
	var names []string
	for _, w := range works() {
		names = append(names, w.name)
	}
	flags := pflag.NewFlagSet("bench", pflag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.SortFlags = false
	var chosen selection
	flags.Bool("quick", false, "only the race, on Docker, with -p")
	flags.StringSliceVar(&chosen.work, "work", []string{"race"}, "all, race, beyond, large, or any of "+strings.Join(names, " "))
	flags.StringSliceVar(&chosen.engines, "engines", []string{"docker"}, "all, or any of docker containerd embedded kubernetes")
	flags.StringSliceVar(&chosen.interfaces, "interfaces", []string{"print"}, "all, or any of print json rpc sdk terminal")
	flags.StringSliceVar(&o.peers, "peers", []string{"pi", "codex"}, "none, or any of pi codex")
	flags.IntVar(&o.runs, "runs", 1, "how often to do each workload; a figure is the median of all its samples")
	flags.Float64Var(&o.scale, "scale", 1, "multiplies the size of each input")
	flags.StringVar(&o.image, "image", "", "the sandbox's image (default: the test image on Docker and Kubernetes, and otherwise host)")
	flags.StringVar(&o.bin, "bin", "", "a `folder` whose programs to measure, instead of building bin/")
	flags.StringVar(&o.json, "json", "", "also write the figures to this `file`")
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 || o.runs < 1 || !(o.scale > 0) {
		return o, errors.New("there are only flags, and --runs and --scale must be above 0")
	}
	o.selections = []selection{chosen}
	if !slices.ContainsFunc([]string{"quick", "work", "engines", "interfaces"}, flags.Changed) {
		all := []string{"all"}
		o.selections = []selection{
			{all, chosen.engines, chosen.interfaces},
			{chosen.work, all, chosen.interfaces},
			{[]string{"start", "bash", "resume", "stream"}, chosen.engines, all},
		}
	}
	return o, nil
}

// A player is an agent in one interface and, for pier, on one engine.
type player struct{ agent, engine, via string }

// An entry is one trial in the plan.
type entry struct {
	player
	work work
}

func (e entry) String() string {
	return strings.TrimSpace(fmt.Sprintf("%s: %s %s %s", e.work.name, e.agent, e.via, e.engine))
}

// plan keeps the players of one work together, since a machine's speed drifts.
func (o options) plan() ([]entry, error) {
	peers, err := expand("--peers", o.peers, map[string][]string{"none": nil}, "pi", "codex")
	if err != nil {
		return nil, err
	}
	players := map[string][]player{}
	for _, s := range o.selections {
		if err := s.addPlayers(players, peers); err != nil {
			return nil, err
		}
	}
	var plan []entry
	for _, w := range works() {
		for _, p := range slices.Repeat(players[w.name], o.runs) {
			plan = append(plan, entry{p, w})
		}
	}
	return plan, nil
}

func (s selection) addPlayers(players map[string][]player, peers []string) error {
	groups := map[string][]string{}
	for _, w := range works() {
		groups["all"], groups[w.group] = append(groups["all"], w.name), append(groups[w.group], w.name)
	}
	everyEngine := []string{"docker", "containerd", "embedded"}
	// ~/.kube/config is not enough: nobody should start pods on their cluster by accident.
	if os.Getenv("KUBECONFIG") != "" {
		everyEngine = append(everyEngine, "kubernetes")
	}
	everyInterface := []string{"print", "json", "rpc", "sdk", "terminal"}
	names, badWork := expand("--work", s.work, groups, groups["all"]...)
	engines, badEngine := expand("--engines", s.engines, map[string][]string{"all": everyEngine}, "docker", "containerd", "embedded", "kubernetes")
	interfaces, badInterface := expand("--interfaces", s.interfaces, map[string][]string{"all": everyInterface}, everyInterface...)

	for _, w := range works() {
		add := func(p player) {
			if slices.Contains(names, w.name) && !slices.Contains(players[w.name], p) {
				players[w.name] = append(players[w.name], p)
			}
		}
		for _, via := range interfaces {
			if w.via != "" {
				via = w.via
			}
			for _, peer := range peers {
				// Codex's SDK only starts its JSON mode.
				if strings.Contains(w.peers, peer) && (peer != "codex" || via != "sdk") {
					add(player{peer, "", via})
				}
			}
			for _, engine := range engines {
				add(player{"pier", engine, via})
			}
		}
	}
	return errors.Join(badWork, badEngine, badInterface)
}

func expand(flag string, given []string, groups map[string][]string, known ...string) (names []string, err error) {
	for _, name := range given {
		group, isGroup := groups[name]
		switch {
		case isGroup:
			names = append(names, group...)
		case slices.Contains(known, name):
			names = append(names, name)
		default:
			return nil, fmt.Errorf("%s: %q is none of %s", flag, name, strings.Join(known, ", "))
		}
	}
	return names, nil
}
