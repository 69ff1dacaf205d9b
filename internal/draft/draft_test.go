package draft

import (
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/fstest"

	"pier/images"
	"pier/policy"
)

type files struct{ fstest.MapFS }

func (f files) ReadFile(name string, _ int64) ([]byte, error) { return fs.ReadFile(f.MapFS, name) }

// inForce returns the policy that a project with this compose file gets by taking every offer, as pier reads it back.
func inForce(t *testing.T, compose string) (*Draft, *policy.Policy) {
	d, err := New(images.Project{Files: files{fstest.MapFS{"docker-compose.yml": {Data: []byte(compose)}, "sub/a": {}}}, Sub: "sub"})
	if err != nil {
		t.Fatal(err)
	}
	for i := range d.Offers {
		d.Offers[i].Chosen = true
	}
	file := filepath.Join(t.TempDir(), "policy.yaml")
	if err := os.WriteFile(file, []byte(d.YAML()), 0o600); err != nil {
		t.Fatal(err)
	}
	p, err := policy.Load(policy.Sources{Files: []string{file}, Organisation: file + ".none"})
	if err != nil {
		t.Fatalf("%v in:\n%s", err, d.YAML())
	}
	return d, p
}

type env = map[string]string

func TestServices(t *testing.T) {
	for _, c := range []struct {
		name, keys string
		want       policy.Service
		says       string
	}{
		{name: "ports", keys: `ports: [1, "2", "20:3", "[::1]:30:4/tcp", "${P:-5}:5", "${P}:6", {target: 7, published: "70"}], expose: [1, 8]`,
			want: policy.Service{Ports: []int{1, 2, 3, 4, 5, 6, 7, 8}}, says: "localhost:7, not at 70"},
		{name: "ports that cannot be served", keys: `ports: ["53:53/udp", "1-9:1-9"]`, says: "not one TCP port"},
		{name: "values stay as written", keys: `environment: {A: 010, B: yes, C: 1.10, D: "", E: "a$$b", F: "x\n}: \e\" #", G: }`,
			want: policy.Service{Env: env{"A": "010", "B": "yes", "C": "1.10", "D": "", "E": "a$b", "F": "x\n}: \x1b\" #"}}, says: "G is left out"},
		{name: "variables", keys: `environment: ["A=${X-a=b}", "B=$HOME", "C=${X:?a-b}", "D=${X:-${Y}}", "E=${X:-}"]`,
			want: policy.Service{Env: env{"A": "a=b", "E": ""}}, says: "B is left out: it depends on the variable HOME"},
		{name: "a merge key", keys: `<<: *shared`, want: policy.Service{Env: env{"A": "b"}}},
		{name: "a command line", keys: `command: redis-server --save '' --pass "a b" *`,
			want: policy.Service{Command: []string{"redis-server", "--save", "", "--pass", "a b", "*"}}},
		{name: "a command list", keys: `command: [sh, -c, "echo $$A", 1]`, want: policy.Service{Command: []string{"sh", "-c", "echo $A", "1"}}},
		{name: "volumes", keys: `volumes: [/a, "v:/b:rw", ".:/c", "~/x:/d", "/var/run/docker.sock:/s", {type: bind, source: x, target: /e}, {type: volume, source: v, target: /f}]`,
			want: policy.Service{Data: []string{"/a", "/b", "/f"}}, says: "docker.sock:/s is not mounted"},
		{name: "privileges are dropped", keys: `privileged: true, network_mode: host, env_file: .env`, says: "env_file is not read"},
	} {
		t.Run(c.name, func(t *testing.T) {
			compose := "x-shared: &shared {environment: {A: b}}\nservices:\n  db: {image: img, " + c.keys + "}\n"
			if c.want.Image = "img"; c.want.Env == nil {
				c.want.Env = env{}
			}
			for _, saved := range []string{compose, "\ufeff" + strings.ReplaceAll(compose, "\n", "\r\n")} {
				d, p := inForce(t, saved)
				if got := p.Sandbox.Services["db"]; !reflect.DeepEqual(got, c.want) || !strings.Contains(d.YAML(), c.says) {
					t.Errorf("got %+v %q from:\n%s", got, d.Notices, d.YAML())
				}
			}
		})
	}
}

func TestWhatIsNotOffered(t *testing.T) {
	for compose, why := range map[string]string{
		"services: {" + strings.Repeat("a,", 1001) + "}":                          "more than 1000 keys",
		"a: &a " + strings.Repeat("x", 1<<19) + "\nb: [*a, *a, *a, *a]":           "with the aliases written out",
		"services: {db: {image: " + strings.Repeat("x", 1<<17) + "}}":             "more than 64 KiB",
		"services: {db: {image: a, ports: [" + strings.Repeat("1,", 1001) + "]}}": "more than 1000 ports",
		"services: {db: {image: 'a${B:-c'}}":                                      "not closed",
		"services: {db: {image: $IMAGE}}":                                         "the variable IMAGE",
		"services: {db: {image: a, entrypoint: b}}":                               "entrypoint",
		"services: {db: {image: a, command: 'b $(c)'}}":                           "write it as a list",
		"services: {db: {image: '--privileged'}}":                                 "must be one word",
		"services: {db: {image: a, ports: [70000]}}":                              "port",
		`services: {"a: {}\nmounts": {image: a}}`:                                 "not a service name",
		"services: {db: {image: a, environment: {a b: c}}}":                       "not a variable name",
		"services:\n\tdb:": "line 2",
		"db: {image: a}":   `under "services"`,
	} {
		if d, p := inForce(t, compose); len(p.Sandbox.Services) > 0 || !strings.Contains(strings.Join(d.Notices, "\n"), why) {
			t.Errorf("%s: %v, %q", compose, p.Sandbox.Services, d.Notices)
		}
	}
}

// Whatever a compose file holds, the policy parses, and the file adds nothing to it but services.
func FuzzCompose(f *testing.F) {
	f.Add(`services: {db: {image: "a:${B:-c}", ports: ["1:2"], environment: [A=b], command: a "b c", volumes: ["./a\nmounts: []:/b"]}}`)
	f.Add("services: {null: {image: a, environment: {'true': \"\\u2028\\x7f\", '~': b}}, 1e3: {image: b}}")
	f.Fuzz(func(t *testing.T, compose string) {
		_, p := inForce(t, compose)
		for _, rule := range p.Rules() {
			if !rule.Default() && rule.Section != "sandbox.services" {
				t.Errorf("it added %v", rule)
			}
		}
	})
}
