package images_test

import (
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/fstest"

	"pier/images"
)

// project maps names to contents.
type project map[string]string

func (p project) fs() fstest.MapFS {
	files := fstest.MapFS{}
	for name, content := range p {
		files[name] = &fstest.MapFile{Data: []byte(content), Mode: 0o644}
	}
	return files
}

func (p project) ReadDir(name string) ([]fs.DirEntry, error) { return p.fs().ReadDir(name) }

func (p project) ReadFile(name string, limit int64) ([]byte, error) {
	data, err := p.fs().ReadFile(name)
	if int64(len(data)) > limit {
		return nil, syscall.EFBIG
	}
	return data, err
}

func (p project) choose(sub string) (images.Recipe, error) {
	return images.Choose(images.Project{Files: p, Sub: sub, Mount: "/workspace"})
}

// resaved is the project as an editor on Windows would leave it.
func (p project) resaved() project {
	other := project{}
	for name, content := range p {
		other[name] = "\ufeff" + strings.ReplaceAll(content+"\n", "\n", "\r\n")
	}
	return other
}

func (p project) plan() (images.Plan, error) {
	recipe, err := p.choose("")
	if err != nil {
		return images.Plan{}, err
	}
	return recipe.Plan(p, images.Base{Env: images.Env{"PATH=/bin"}}, nil)
}

func TestOfficialImages(t *testing.T) {
	node := func(wanted string) project { return project{"package.json": `{"engines": {"node": "` + wanted + `"}}`} }
	python := func(wanted string) project {
		return project{"pyproject.toml": "[project]\nrequires-python = '" + wanted + "'"}
	}
	for _, c := range []struct {
		files     project
		sub, want string
	}{
		{project{"README.md": ""}, "", images.Default},
		{project{"go.mod": "module m\n\ngo 1.25.3 // why\n"}, "", "golang:1.25"},
		{project{"go.mod": "go 1.24\ntoolchain go1.25.3"}, "", "golang:1.25.3"},
		{project{"go.mod": "go 1.13"}, "", "golang:1"},
		{project{"go.mod": "go evil.example/x", ".go-version": "../evil"}, "", "golang:1"},
		{project{"go.mod": "go 1.24", ".tool-versions": "nodejs 20\ngolang 1.24.2"}, "", "golang:1.24.2"},
		{project{"go.mod": "go 1.24", "web/package.json": "{}", "package.json": "{}"}, "", "golang:1.24"},
		{project{"go.mod": "go 1.24", "web/package.json": "{}", ".nvmrc": "# ours\nv20.11.1"}, "web/src", "node:20.11.1"},
		{project{"package.json": "{ broken"}, "", "node:24"},
		{project{"package.json": "{}", ".nvmrc": "lts/Iron"}, "", "node:20"},
		{project{"package.json": `{"volta": {"node": "22.3.0"}}`, "a/package.json": "{}"}, "a", "node:22.3.0"},
		{node(">=18"), "", "node:24"},
		{node(">= 18 <21"), "", "node:20"},
		{node("^20.19.0 || ^22.12"), "", "node:22"},
		{node("18.x"), "", "node:18"},
		{node("16 - 20"), "", "node:20"},
		{node("20.11.1"), "", "node:20.11.1"},
		{node("~20.11.1"), "", "node:20.11.1"},
		{node(">=30"), "", "node:30"},
		{node("*"), "", "node:24"},
		{python(">=3.9"), "", "python:3.13"},
		{python(">=3.9, <3.12"), "", "python:3.11"},
		{python(">=3.9,!=3.13.*,<3.14"), "", "python:3.12"},
		{python("~=3.11.2"), "", "python:3.11"},
		{python("~=3.11"), "", "python:3.13"},
		{python("==3.10.*"), "", "python:3.10"},
		{python("==3.10.4"), "", "python:3.10.4"},
		{project{"pyproject.toml": "[tool.poetry.dependencies]\npython = '~3.10'"}, "", "python:3.10"},
		{project{"pyproject.toml": "[broken", ".python-version": "3.12"}, "", "python:3.12"},
		{project{"Cargo.toml": ""}, "", "rust:1"},
		{project{"Cargo.toml": "", "rust-toolchain.toml": "[toolchain]\nchannel = '1.85.0'"}, "", "rust:1.85.0"},
		{project{"Cargo.toml": "", "rust-toolchain": "1.80"}, "", "rust:1.80"},
		{project{"Cargo.toml": "", "rust-toolchain": "nightly-2026-01-01"}, "", "rust:1"},
		{project{"go.mod": "go 1.24", ".devcontainer.json": `{"dockerComposeFile": "compose.yaml"}`}, "", "golang:1.24"},
	} {
		for _, files := range []project{c.files, c.files.resaved()} {
			if got, err := files.choose(c.sub); err != nil || got.Ref != c.want || got.Access != images.WithLogin {
				t.Errorf("%q: %+v, %v; want %s", files, got, err, c.want)
			}
		}
	}
}

func TestPackageManagersAreInstalled(t *testing.T) {
	for want, files := range map[string]project{
		"pnpm@10.18.0": {"package.json": `{"packageManager": "pnpm@10.18.0+sha512.ab"}`},
		"pnpm@latest":  {"package.json": `{}`, "pnpm-lock.yaml": "lockfileVersion: 9"},
		"pnpm@9":       {"package.json": `{"packageManager": "pnpm@9; touch x"}`},
		"--user uv":    {"pyproject.toml": "", "uv.lock": "version = 1"},
	} {
		if got, _ := files.choose(""); len(got.Create) != 1 || !strings.HasSuffix(got.Create[0], want) {
			t.Errorf("%q: %q, want %s", files, got.Create, want)
		}
	}
}

func TestDevcontainer(t *testing.T) {
	t.Setenv("SECRET", "canary")
	files := project{"go.mod": "go 1.24", ".devcontainer/go/devcontainer.json": `{"image": "host", /* a comment */
		"containerEnv": {"A": "${localEnv:SECRET}|${env:SECRET:none}|${localWorkspaceFolder}"}, "remoteEnv": {"B": "${containerEnv:PATH}:${containerEnv:A}", "C": null},
		"postCreateCommand": {"b": ["echo", "a b"], "a": "echo ${localEnv:SECRET}${containerEnv:A} ${HOME}"}, "onCreateCommand": "first",
		"runArgs": ["--privileged"], "mounts": [], "privileged": false}`}
	for _, files := range []project{files, files.resaved()} {
		recipe, err := files.choose("")
		plan, _ := files.plan()
		got := fmt.Sprintf("%s %v %q %q %q", recipe.Ref, recipe.Access == images.Anonymous, recipe.Create, recipe.Ignored, plan.Env)
		const want = `host:latest true ["first" "echo ${A:-} ${HOME}" "echo 'a b'"] ["runArgs in .devcontainer/go/devcontainer.json"] ` +
			`["PATH=/bin" "A=|none|/workspace" "B=/bin:|none|/workspace"]`
		if got != want || err != nil {
			t.Errorf("%s, %v\nwant %s", got, err, want)
		}
	}
}

func TestDevcontainerAsPeopleWriteIt(t *testing.T) {
	files := project{"Dockerfile": "ARG V\nFROM node:$V", ".devcontainer.json": `{"build": {"dockerfile": "Dockerfile", "args": {"V": 22}},
		"containerEnv": {"PORT": 3000, "DEBUG": true, "SRC": "/workspaces/${localWorkspaceFolderBasename}/src"},}`}
	recipe, _ := files.choose("")
	plan, err := files.plan()
	if want := []string{"PATH=/bin", "DEBUG=true", "PORT=3000", "SRC=/workspace/src"}; err != nil || recipe.Ref != "node:22" || !slices.Equal(plan.Env, want) {
		t.Errorf("%s %q, %v", recipe.Ref, plan.Env, err)
	}
}

func dockerfile(text string) project {
	return project{".devcontainer/devcontainer.json": `{"build": {"dockerfile": "Dockerfile", "context": ".."}}`, ".devcontainer/Dockerfile": text}
}

func TestDockerfileSteps(t *testing.T) {
	files := dockerfile(`ARG V=1
FROM base:$V AS Base
ENV A=1 B="two words"
ENV A=2 C=$A
FROM other AS unused
ADD https://example.com/x /
from base
ARG V
ARG UNSET
ENV OLD a value
SHELL ["bash", "-c"]
USER me:us
WORKDIR /a
WORKDIR b$V
RUN --mount=type=cache,target=/c one \
  # a comment
  two
RUN ["x", "$A"]
RUN cat <<END >f
$A
END
COPY *.txt sub /to/
`)
	for name, content := range (project{"a.txt": "a", "skip.txt": "", "sub/deep/b": "b", "sub/c.log": "", ".dockerignore": "skip.txt\n**/*.log"}) {
		files[name] = content
	}
	for _, files := range []project{files, files.resaved()} {
		recipe, _ := files.choose("")
		plan, err := files.plan()
		if err != nil {
			t.Fatal(err)
		}
		steps := plan.Layers[0].Steps[2:]
		got := fmt.Sprintf("%s %q %q %s %s %q %q %q %s %s %d", recipe.Ref, plan.Env, steps[0].Env[0], steps[0].User, steps[0].Dir,
			steps[0].Argv, steps[1].Argv, steps[2].Argv[2], steps[3].Files[0].Name, steps[3].Files[1].Name, len(steps[3].Files))
		const want = `base:1 ["PATH=/bin" "B=two words" "A=2" "C=1" "OLD=a value"] "V=1" me:us /a/b1 ` +
			`["bash" "-c" "one   two"] ["x" "$A"] "cat <<END >f\n$A\nEND" a.txt deep/b 2`
		if got != want {
			t.Errorf("%s\nwant\n%s", got, want)
		}
	}
}

func TestRefusals(t *testing.T) {
	for want, files := range map[string]project{
		"Dockerfile:2: pier does not run the instruction ADD":     dockerfile("FROM a\nADD x /"),
		"Dockerfile:2: pier does not run the instruction ONBUILD": dockerfile("FROM a\nonbuild RUN x"),
		"the instruction RNU":                   dockerfile("FROM a\nRNU x"),
		"COPY --from=a":                         dockerfile("FROM a\nCOPY --from=a x /"),
		"RUN --network=host":                    dockerfile("FROM a\nRUN --network=host x"),
		"RUN --security=insecure":               dockerfile("FROM a\nRUN --security=insecure x"),
		"RUN --mount=type=ssh":                  dockerfile("FROM a\nRUN --mount=type=ssh x"),
		"RUN comes before any FROM":             dockerfile("RUN x"),
		"FROM names no image":                   dockerfile("FROM $NONE"),
		"Dockerfile:2: ENV must have two":       dockerfile("FROM a\nENV A"),
		`"../../etc/passwd" is not in the`:      dockerfile("FROM a\nCOPY ../../etc/passwd /"),
		"more than 128 KiB":                     dockerfile("FROM a\nENV A=aaaaaaaa\n" + strings.Repeat("ENV A=$A$A$A$A\n", 40)),
		"${NAME/old/new}":                       dockerfile("FROM a\nENV A=${PATH//?/$PATH}"),
		"more than 500 instructions":            dockerfile("FROM a\n" + strings.Repeat("RUN x\n", 500)),
		`"../Dockerfile" is outside`:            {".devcontainer.json": `{"dockerFile": "../Dockerfile"}`},
		`"/etc" is outside`:                     {".devcontainer.json": `{"build": {"dockerfile": "x", "context": "/etc"}}`},
		`"sha256:ab" cannot be`:                 {".devcontainer.json": `{"image": "sha256:ab"}`},
		`"localhost/pier-setup:ab" cannot be`:   {".devcontainer.json": `{"image": "localhost/pier-setup:ab"}`},
		".devcontainer.json:2":                  {".devcontainer.json": "{\n\"image\": nope}"},
		"a create command must be":              {".devcontainer.json": `{"image": "a", "postCreateCommand": 1}`},
		".devcontainer.json: a variable has no": {".devcontainer.json": `{"image": "a", "containerEnv": {"": "x"}}`},
	} {
		if _, err := files.plan(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestLimitsOnAProjectsFiles(t *testing.T) {
	numbered := func(format string, count int) string {
		var text strings.Builder
		for i := range count {
			fmt.Fprintf(&text, format, i)
		}
		return text.String()
	}
	ignoring := func(patterns string) project {
		files := dockerfile("FROM a\nCOPY . /")
		files[".dockerignore"] = patterns
		return files
	}
	for _, c := range []struct {
		files project
		want  string
	}{
		{dockerfile("FROM a\nRUN <<E\n" + strings.Repeat("a\n", 10_000) + "E"), "more than 10000 lines"},
		{dockerfile("FROM a\nRUN " + strings.Repeat("a", 300<<10)), "256 KiB"},
		{dockerfile("FROM a\nARG " + strings.Repeat("a=b ", 501)), "more than 500 arguments"},
		{ignoring(numbered("%d\n", 1001)), "more than 1000 patterns"},
		{ignoring(strings.Repeat("a*", 17<<10)), "32 KiB"},
		{project{".devcontainer.json": `{"image": "a", "onCreateCommand": {` + numbered(`"%d": "x",`, 101) + `}}`}, "more than 100 create commands"},
	} {
		if _, err := c.files.plan(); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %s", err, c.want)
		}
	}
	for keys, want := range map[int]string{5000: "python:3.10", 50_000: "python:3.13"} {
		if got, err := (project{"pyproject.toml": "[project]\nrequires-python = '==3.10.*'\n" + numbered("a%d=1\n", keys)}).choose(""); got.Ref != want {
			t.Errorf("with %d keys: %s, %v", keys, got.Ref, err)
		}
	}
}

func TestKeyFollowsContent(t *testing.T) {
	key := func(text, content string) string {
		files := dockerfile(text)
		files["f"] = content
		plan, err := files.plan()
		if err != nil {
			t.Fatal(err)
		}
		return plan.Layers[0].Key("base")
	}
	const text = "FROM a\nENV A=1\nCOPY f /\nRUN x"
	if key(text, "1") != key("# a comment\n\n"+text+"\nLABEL a=b", "1") {
		t.Error("a comment changes the key")
	}
	for _, other := range []string{key(text, "2"), key(text+" y", "1"), key(strings.Replace(text, "=1", "=2", 1), "1"), key(strings.Replace(text, "RUN", "USER u\nRUN", 1), "1")} {
		if other == key(text, "1") {
			t.Error("a change leaves the key as it was")
		}
	}
}

func TestPackageRequest(t *testing.T) {
	for script, want := range map[string]string{
		"pier install -y g++ libpq-dev && make": "g++ libpq-dev", " pier install python3.11\nls": "python3.11",
		"pier install": "", "pier install -oAPT::X=y": "", "pier install bash-": "", "pier install ./a.deb": "",
		"pier install $(id)": "", "pier install a\x1bb": "", "echo pier install a": "",
	} {
		if names, _ := images.PackageRequest(script); strings.Join(names, " ") != want {
			t.Errorf("%q: %q", script, names)
		}
	}
}

func TestRootless(t *testing.T) {
	env := images.Env{"PATH=/bin", "GOPATH=/go", "CARGO_HOME=/workspace/.cargo"}.Rootless("/workspace")
	for _, want := range []string{"GOPATH=/home/pier/go", "CARGO_HOME=/workspace/.cargo", "NPM_CONFIG_PREFIX=/home/pier/.local"} {
		if !slices.Contains(env, want) {
			t.Errorf("%q lacks %s", env, want)
		}
	}
}

func FuzzProject(f *testing.F) {
	f.Add("FROM a\nARG A=1\nENV B=${A:-x}\nCOPY * /\nRUN <<E\nx\nE", `{"dockerFile": "Dockerfile", "remoteEnv": {"A": "${containerEnv:B}"}}`, "^1 || 2 - 3")
	f.Fuzz(func(t *testing.T, text, config, wanted string) {
		_, _ = project{"Dockerfile": text, ".devcontainer.json": config}.plan()
		recipe, err := project{"package.json": fmt.Sprintf(`{"engines": {"node": %q}}`, wanted)}.choose("")
		if tag := strings.TrimPrefix(recipe.Ref, "node:"); err != nil || strings.Trim(tag, "0123456789.") != "" {
			t.Errorf("%q, %v", recipe.Ref, err)
		}
	})
}
