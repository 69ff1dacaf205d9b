package packages

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"pier/agent/config"
	"pier/agent/resource"
	"pier/internal/hostpath"
	"pier/internal/jsonc"
)

func TestParse(t *testing.T) {
	for text, want := range map[string]string{
		"npm:@scope/kit@^1.2":                     "npm:@scope/kit@^1.2  ",
		" NPM: kit ":                              "npm:kit  ",
		"git:example.com/a/b@v1":                  "git:example.com/a/b@v1 https://example.com/a/b example.com:443",
		"https://Example.com:8443/a/b.git/#topic": "git:example.com/a/b@topic https://Example.com:8443/a/b.git Example.com:8443",
		"git:git@example.com:a/b.git@feature/x":   "git:example.com/a/b@feature/x git@example.com:a/b.git example.com:22",
		"ssh://git@example.com/a/b":               "git:example.com/a/b ssh://git@example.com/a/b example.com:22",
		"git:github:a/b":                          "git:github.com/a/b https://github.com/a/b github.com:443",
		"../kit":                                  "/kit  ",

		"": "", "npm:--global": "", "npm:../x": "", "git:example.com/a/../../b": "", "git:example.com/a/b@--orphan": "",
		"git:ext::sh -c id": "", "git:file:///a/b": "", "https://me:hunter2@example.com/a/b": "", "git:example.com/a": "",
	} {
		source, err := Parse(text, "/base")
		got := source.String() + " " + source.repository + " " + source.host
		if err == nil && got != want || err != nil && (want != "" || strings.Contains(err.Error(), "hunter2")) {
			t.Errorf("%q: got %q, %v; want %q", text, got, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"npm:@a/b@1", "git:git@example.com:a/b@c", "https://example.com/a/b#c"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		source, err := Parse(text, "/base")
		if err != nil || source.Origin == Local {
			return
		}
		store := Store{Dir: "/store"}
		if _, inside := hostpath.Within(store.Folder(source), store.Root(source)); !inside || filepath.Dir(store.Folder(source)) != store.Dir {
			t.Errorf("%q would be kept in %s", text, store.Root(source))
		}
		if strings.HasPrefix(source.Name, "-") || source.Origin == Git && strings.HasPrefix(source.Version, "-") {
			t.Errorf("%q could be taken for an option", text)
		}
	})
}

func TestNothingInAnUnpackedArchiveLeadsOut(t *testing.T) {
	base := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		outer, _ := os.MkdirTemp(base, "")
		name := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "a", "b", ".", "..", "", "in"}), 1, 3), func(parts []string) string { return strings.Join(parts, "/") })
		var archive bytes.Buffer
		writer := tar.NewWriter(&archive)
		for range rapid.IntRange(1, 4).Draw(t, "entries") {
			kind := rapid.SampledFrom([]byte{tar.TypeSymlink, tar.TypeSymlink, tar.TypeDir, tar.TypeReg, tar.TypeLink}).Draw(t, "kind")
			_ = writer.WriteHeader(&tar.Header{Typeflag: kind, Name: name.Draw(t, "name"), Linkname: name.Draw(t, "target")})
		}
		writer.Close()
		dir := filepath.Join(outer, "in")
		err := unpack(&archive, dir)
		if beside, _ := os.ReadDir(outer); len(beside) != 1 {
			t.Fatalf("beside the folder: %v", beside)
		}
		_ = filepath.WalkDir(dir, func(path string, _ fs.DirEntry, _ error) error {
			if _, inside := hostpath.Within(hostpath.Real(dir), hostpath.Real(path)); !inside && err == nil {
				t.Fatalf("%s leads to %s", path, hostpath.Real(path))
			}
			return nil
		})
	})
}

func TestManifestsAndFilters(t *testing.T) {
	files := []string{
		"extensions/a.ts", "extensions/b.js", "extensions/whole/index.ts", "extensions/whole/helper.ts", "extensions/loose/x.ts", "extensions/.hidden.ts",
		"skills/one/SKILL.md", "skills/one/notes.md", "prompts/deep/p.md", "themes/t.json", "src/main.ts", "src/old.ts", "node_modules/dep/skills/two/SKILL.md",
	}
	const conventional = "extensions/a.ts extensions/b.js extensions/whole/index.ts skills/one/SKILL.md prompts/deep/p.md themes/t.json"
	const others = `"skills": [], "prompts": [], "themes": []`
	for _, c := range []struct{ manifest, user, project, want string }{
		{want: conventional},
		{manifest: "\ufeff{\r\n// saved by hand\r\n\"pi\": {\"image\": \"x\"},}", want: conventional},
		{manifest: `{"pi": {"extensions": ["./src/*.ts", "!src/old.ts"], "skills": ["node_modules/dep/skills"]}}`, want: "src/main.ts node_modules/dep/skills/two/SKILL.md"},
		{manifest: `{"pi": {"prompts": ["**/p.md", "../outside.md", "/outside.md", "missing.md"]}}`, want: "prompts/deep/p.md"},
		{user: `"extensions": ["extensions/*.ts", "+extensions/b.js"], ` + others, want: "extensions/a.ts extensions/b.js"},
		{user: `"extensions": ["!*.ts", "+./extensions/a.ts", "-extensions/b.js", "+extensions/b.js"], ` + others, want: "extensions/a.ts"},
		{manifest: `{"pi": {"extensions": ["src/main.ts"]}}`, user: `"extensions": ["+src/old.ts"]`, want: "src/main.ts"},
		{user: `"skills": ["!one"], "extensions": []`, want: "prompts/deep/p.md themes/t.json"},
		{user: `"extensions": [], "prompts": []`, project: `"autoload": false, "extensions": ["+extensions/a.ts"], "themes": ["!*"]`, want: "extensions/a.ts skills/one/SKILL.md"},
		{user: `"extensions": []`, project: others, want: "extensions/a.ts extensions/b.js extensions/whole/index.ts"},
	} {
		base := t.TempDir()
		root := filepath.Join(base, "kit")
		for _, name := range append(files, "package.json", "../outside.md") {
			_ = os.MkdirAll(filepath.Dir(filepath.Join(root, name)), 0o755)
			if err := os.WriteFile(filepath.Join(root, name), []byte(c.manifest), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		list := func(scope resource.Scope, filter string) List {
			l := List{Scope: scope, Base: base, Entries: make([]config.Package, 1)}
			if err := jsonc.Unmarshal("", []byte(`{"source": "kit", `+filter+`}`), &l.Entries[0]); err != nil {
				t.Fatal(err)
			}
			return l
		}
		lists := []List{list(resource.ScopeUser, c.user)}
		if c.project != "" {
			lists = slices.Insert(lists, 0, list(resource.ScopeProject, c.project))
		}
		finder := Finder{Files: resource.Files{Root: base, Project: openProject(base)}, Notice: func(string) {}}
		var got []string
		for _, p := range finder.Load(t.Context(), func(context.Context, Package) error { return nil }, lists...) {
			for _, kind := range Kinds() {
				got = append(got, p.Enabled(kind)...)
			}
		}
		if got := strings.ReplaceAll(strings.Join(got, " "), root+"/", ""); got != c.want {
			t.Errorf("%+v:\n got %s", c, got)
		}
	}
}

func TestPatternsSearchDeeplyButNotWithoutEnd(t *testing.T) {
	root := t.TempDir()
	deep := filepath.Join(root, strings.Repeat("d/", 100))
	if err := cmp.Or(os.MkdirAll(deep, 0o755), os.WriteFile(deep+"/p.md", nil, 0o644)); err != nil {
		t.Fatal(err)
	}
	for i := range 400 {
		if err := os.WriteFile(filepath.Join(root, strconv.Itoa(i)), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for patterns, want := range map[int]string{1: "", maxManifestEntries: "search more than 50000 files"} {
		manifest := `{"pi": {"prompts": [` + strings.Repeat(`"**/p.md",`, patterns) + `]}}`
		if err := os.WriteFile(root+"/package.json", []byte(manifest), 0o644); err != nil {
			t.Fatal(err)
		}
		notice := ""
		found := Finder{Notice: func(text string) { notice += text }}.offered(root, root)[Prompts]
		if len(found) != 1 || !strings.Contains(notice, want) || want == "" && notice != "" {
			t.Errorf("%d patterns found %q, with the notice %q", patterns, found, notice)
		}
	}
}

func TestAFolderCannotOfferOtherFilesByLinks(t *testing.T) {
	base := t.TempDir()
	for _, name := range []string{"kit/prompts/own.md", "kit/.env", "kit/skills/notes.txt", "kit/extensions/notes.txt", "private/notes.md", "private/index.ts", "private/t.json", "private/SKILL.md"} {
		_ = os.MkdirAll(filepath.Dir(filepath.Join(base, name)), 0o755)
		if err := os.WriteFile(filepath.Join(base, name), nil, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	for link, target := range map[string]string{
		"alias": "kit", "kit/prompts/same.md": "own.md", "kit/prompts/env.md": "../.env", "kit/prompts/out.md": "../../private/notes.md",
		"kit/themes": "../private", "kit/skills/out": "../../private", "kit/extensions/out": "../../private",
	} {
		if err := os.Symlink(target, filepath.Join(base, link)); err != nil {
			t.Fatal(err)
		}
	}
	list := List{Scope: resource.ScopeUser, Base: base, Entries: []config.Package{{Source: "alias"}}}
	var got []string
	for _, r := range (Finder{Notice: func(string) {}}).Load(t.Context(), func(context.Context, Package) error { return nil }, list)[0].Resources {
		got = append(got, strings.TrimPrefix(r.Path, base))
	}
	if want := []string{"/alias/prompts/own.md", "/alias/prompts/same.md"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

type openProject string

func (p openProject) ReadProjectFile(rel string, _ int64) ([]byte, error) {
	return os.ReadFile(filepath.Join(string(p), rel))
}

func (p openProject) ReadProjectDir(rel string) ([]fs.DirEntry, error) {
	return os.ReadDir(filepath.Join(string(p), rel))
}

func TestSwitchChangesOneFile(t *testing.T) {
	files := []string{"/p/a.md", "/p/b.md", "/p/s/SKILL.md"}
	rapid.Check(t, func(t *rapid.T) {
		filter := rapid.SliceOfN(rapid.SampledFrom([]string{"*.md", "a.md", "!b.md", "!s", "+a.md", "-./a.md", "-s", "+s/SKILL.md"}), 0, 3).Draw(t, "filter")
		chosen, on := rapid.SampledFrom(files).Draw(t, "file"), rapid.Bool().Draw(t, "on")
		after := Switch(append([]string{}, filter...), "/p", chosen, on)
		for _, file := range files {
			want := file == chosen && on || file != chosen && len(filter) > 0 && resource.Selects("/p", filter, file)
			if resource.Selects("/p", after, file) != want {
				t.Fatalf("%q does not make %s %v", after, file, want)
			}
		}
	})
}
