package images

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"pier/internal/jsonc"
)

// A folder is where a project's manifest is. A file there that cannot be read or parsed pins nothing:
// repairing it may be the very task, so it must not keep the sandbox from starting.
type folder struct {
	files Files
	dir   string
}

func (f folder) text(name string) (string, bool) {
	text, err := readText(f.files, path.Join(f.dir, name))
	return text, err == nil
}

// has reports on a file here or above without reading it, since a lockfile can be large.
func (f folder) has(name string) bool {
	return slices.ContainsFunc(f.upward(), func(at folder) bool {
		_, err := f.files.ReadFile(path.Join(at.dir, name), 0)
		return !missing(err)
	})
}

// upward lists this folder and those above it.
func (f folder) upward() []folder {
	folders := []folder{f}
	for f.dir != "." {
		f.dir = path.Dir(f.dir)
		folders = append(folders, f)
	}
	return folders
}

// pinned returns the nearest version that a version manager's file gives for a tool.
func (f folder) pinned(files []string, tools ...string) string {
	for _, at := range f.upward() {
		for _, name := range files {
			text, _ := at.text(name)
			for line := range strings.Lines(text) {
				if words := strings.Fields(line); len(words) > 0 && !strings.HasPrefix(words[0], "#") {
					return words[0]
				}
			}
		}
		text, _ := at.text(".tool-versions")
		if version := directive(text, tools...); version != "" {
			return version
		}
	}
	return ""
}

// directive returns the second word of the first line that starts with one of the names.
func directive(text string, names ...string) string {
	for line := range strings.Lines(text) {
		if words := strings.Fields(line); len(words) > 1 && slices.Contains(names, words[0]) {
			return words[1]
		}
	}
	return ""
}

// decodeTOML passes over a file with very many keys, as the library's time grows with their square.
func decodeTOML[T any](text string, into *T) bool {
	const maxKeys = 20_000
	return strings.Count(text, "=")+strings.Count(text, "[") <= maxKeys && toml.Unmarshal([]byte(text), into) == nil
}

// fromToolchain takes the manifest nearest to where the run starts.
// package.json comes last, as projects in other languages often have one for their tools.
func fromToolchain(project Project) Recipe {
	for _, at := range (folder{project.Files, path.Clean(project.Sub)}).upward() {
		for _, kind := range []struct {
			manifest string
			recipe   func(folder, string) Recipe
		}{
			{"go.work", goRecipe}, {"go.mod", goRecipe}, {"Cargo.toml", rustRecipe},
			{"pyproject.toml", pythonRecipe}, {"package.json", nodeRecipe}, {"requirements.txt", pythonRecipe},
		} {
			if manifest, found := at.text(kind.manifest); found {
				recipe := kind.recipe(at, manifest)
				recipe.Why = path.Join(at.dir, kind.manifest)
				return recipe
			}
		}
	}
	return Recipe{Ref: Default}
}

// official names the image of a version, which has been through [exact] or [fitting].
func official(name, version, unpinned string) Recipe {
	if version == "" || version == unpinned {
		return Recipe{Ref: name + ":" + unpinned}
	}
	return Recipe{Ref: name + ":" + version, Fallback: name + ":" + unpinned}
}

func goRecipe(f folder, manifest string) Recipe {
	version := cmp.Or(exact(f.pinned([]string{".go-version"}, "golang", "go")), exact(strings.TrimPrefix(directive(manifest, "toolchain"), "go")))
	// Before 1.21 the go line named a language version, and not a toolchain.
	if least := numbers(directive(manifest, "go")); version == "" && len(least) >= 2 && slices.Compare(least, []int{1, 21}) >= 0 {
		version = dotted(least[:2])
	}
	recipe := official("golang", version, "1")
	// The image would refuse a module that needs a later patch than it has.
	recipe.env = []variable{{"GOTOOLCHAIN", "auto"}}
	return recipe
}

func rustRecipe(f folder, _ string) Recipe {
	var file struct{ Toolchain struct{ Channel string } }
	for _, at := range f.upward() {
		for _, name := range []string{"rust-toolchain", "rust-toolchain.toml"} {
			if text, _ := at.text(name); file.Toolchain.Channel == "" && !decodeTOML(text, &file) {
				file.Toolchain.Channel = strings.TrimSpace(text)
			}
		}
	}
	channel := cmp.Or(file.Toolchain.Channel, f.pinned(nil, "rust"))
	recipe := official("rust", exact(channel), "1")
	if exact(channel) != "" || channel == "" || channel == "stable" {
		// Otherwise rustup would try to install, into the read-only image, what is there under another name.
		recipe.env = []variable{{"RUSTUP_TOOLCHAIN", "${containerEnv:RUST_VERSION}"}}
	} else {
		// No image has a nightly or a beta, so rustup needs somewhere to put it.
		recipe.env = []variable{{"RUSTUP_HOME", Home + "/.rustup"}}
	}
	return recipe
}

func pythonRecipe(f folder, manifest string) Recipe {
	var file struct {
		Project struct {
			Requires string `toml:"requires-python"`
		}
		Tool struct {
			Poetry struct{ Dependencies struct{ Python string } }
		}
	}
	decodeTOML(manifest, &file)
	preferred := []string{"3.13", "3.14", "3.12", "3.11", "3.10", "3.9", "3.8"}
	wanted := cmp.Or(file.Project.Requires, file.Tool.Poetry.Dependencies.Python)
	recipe := official("python", cmp.Or(exact(f.pinned([]string{".python-version"}, "python")), fitting(wanted, preferred)), preferred[0])
	for _, tool := range []string{"uv", "poetry", "pdm"} {
		if f.has(tool + ".lock") {
			recipe.Create = append(recipe.Create, unlessPresent(tool, "pip install --quiet --user "+tool))
		}
	}
	return recipe
}

func nodeRecipe(f folder, manifest string) Recipe {
	// In a workspace, the root's manifest speaks for its packages.
	var pinned, wanted, manager string
	for i, at := range f.upward() {
		if i > 0 {
			manifest, _ = at.text("package.json")
		}
		var file struct {
			Engines, Volta struct{ Node string }
			PackageManager string
		}
		_ = jsonc.Unmarshal("package.json", []byte(manifest), &file)
		pinned, wanted, manager = cmp.Or(pinned, file.Volta.Node), cmp.Or(wanted, file.Engines.Node), cmp.Or(manager, file.PackageManager)
	}
	pinned = cmp.Or(f.pinned([]string{".nvmrc", ".node-version"}, "nodejs", "node"), pinned)
	lines := map[string]string{"lts/hydrogen": "18", "lts/iron": "20", "lts/jod": "22", "lts/krypton": "24"}
	preferred := []string{"24", "22", "20", "26", "18", "16"}
	recipe := official("node", cmp.Or(exact(pinned), lines[strings.ToLower(pinned)], fitting(wanted, preferred)), preferred[0])

	name, version, _ := strings.Cut(manager, "@")
	version, _, _ = strings.Cut(version, "+")
	switch version = cmp.Or(exact(version), "latest"); {
	case name == "pnpm" || name == "" && (f.has("pnpm-lock.yaml") || f.has("pnpm-workspace.yaml")):
		recipe.Create = []string{unlessPresent("pnpm", "npm install --global pnpm@"+version)}
	case name == "yarn" && !strings.HasPrefix(version, "1."):
		recipe.Create = []string{"mkdir -p ~/.local/bin && corepack enable --install-directory ~/.local/bin yarn"}
	case name == "bun" || name == "" && f.has("bun.lock"):
		recipe.Create = []string{unlessPresent("bun", "npm install --global bun@"+version)}
	}
	return recipe
}

func unlessPresent(tool, install string) string {
	return "command -v " + tool + " >/dev/null || " + install
}
