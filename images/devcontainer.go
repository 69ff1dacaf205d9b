package images

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"

	"pier/internal/jsonc"
	"pier/internal/shellquote"
)

// devcontainer is the part of devcontainer.json that pier acts on.
type devcontainer struct {
	Image               string
	DockerFile, Context string // the older spelling of Build
	Build               struct {
		Dockerfile, Context, Target string
		Args                        map[string]scalar
		Options                     []string
	}
	ContainerEnv, RemoteEnv map[string]*scalar

	OnCreateCommand, UpdateContentCommand, PostCreateCommand json.RawMessage
}

// A scalar is a variable's value. The specification wants a string, but its tools take 3000 and true as well.
type scalar string

func (s *scalar) UnmarshalJSON(data []byte) error {
	if bytes.ContainsAny(data[:1], "tf-0123456789") {
		*s = scalar(data)
		return nil
	}
	return json.Unmarshal(data, (*string)(s))
}

const maxCreateCommands = 100

// findDevcontainer returns the file in the first of the places that the specification lists, or no name.
func findDevcontainer(files Files) (file string, data []byte, err error) {
	for _, file := range []string{".devcontainer/devcontainer.json", ".devcontainer.json"} {
		if data, err := files.ReadFile(file, maxFile); !missing(err) {
			return file, data, err
		}
	}
	entries, _ := files.ReadDir(".devcontainer")
	for _, entry := range entries {
		file := path.Join(".devcontainer", entry.Name(), "devcontainer.json")
		if data, err := files.ReadFile(file, maxFile); !missing(err) {
			return file, data, err
		}
	}
	return "", nil, nil
}

// fromDevcontainer returns a recipe with no image if the project names none that way.
func fromDevcontainer(project Project) (Recipe, error) {
	file, data, err := findDevcontainer(project.Files)
	if file == "" || err != nil {
		return Recipe{}, err
	}
	var config devcontainer
	var keys map[string]json.RawMessage
	if err := cmp.Or(jsonc.Unmarshal(file, data, &config), jsonc.Unmarshal(file, data, &keys)); err != nil {
		return Recipe{}, err
	}
	recipe := Recipe{Why: file, Access: Anonymous}
	for _, key := range []string{
		"dockerComposeFile", "features", "mounts", "workspaceMount", "runArgs", "privileged", "capAdd", "securityOpt",
		"initializeCommand", "postStartCommand", "postAttachCommand", "appPort",
	} {
		if value := strings.Join(strings.Fields(string(keys[key])), ""); !slices.Contains([]string{"", "null", "false", "[]", "{}", `""`}, value) {
			recipe.Ignored = append(recipe.Ignored, key+" in "+file)
		}
	}
	if len(config.Build.Options) > 0 {
		recipe.Ignored = append(recipe.Ignored, "build.options in "+file)
	}

	fill := func(text string) string {
		// This is where the specification's tools put the project.
		return substitute(strings.ReplaceAll(text, "/workspaces/${localWorkspaceFolderBasename}", project.Mount), project.known)
	}
	if dockerfile := cmp.Or(config.Build.Dockerfile, config.DockerFile); dockerfile != "" {
		err = recipe.useDockerfile(project, config, fill(dockerfile))
	} else if config.Image != "" {
		recipe.Ref, err = repositoryRef(fill(config.Image))
	}
	if err == nil && len(config.ContainerEnv)+len(config.RemoteEnv) > maxVariables {
		err = fmt.Errorf("it sets more than %d variables", maxVariables)
	}
	for _, env := range []map[string]*scalar{config.ContainerEnv, config.RemoteEnv} {
		for _, name := range slices.Sorted(maps.Keys(env)) {
			if env[name] != nil {
				recipe.env = append(recipe.env, variable{name, fill(string(*env[name]))})
			}
		}
	}
	for _, raw := range []json.RawMessage{config.OnCreateCommand, config.UpdateContentCommand, config.PostCreateCommand} {
		commands, bad := lifecycleCommands(raw, fill, true)
		recipe.Create, err = append(recipe.Create, commands...), cmp.Or(err, bad)
	}
	if len(recipe.Create) > maxCreateCommands {
		err = fmt.Errorf("it has more than %d create commands", maxCreateCommands)
	}
	if err != nil {
		return Recipe{}, fmt.Errorf("%s: %w", file, err)
	}
	return recipe, nil
}

func (r *Recipe) useDockerfile(project Project, config devcontainer, given string) error {
	var paths [2]string
	for i, given := range []string{given, substitute(cmp.Or(config.Build.Context, config.Context, "."), project.known)} {
		if paths[i] = path.Join(path.Dir(r.Why), given); path.IsAbs(given) {
			paths[i], _ = filepath.Rel(project.Mount, given)
		}
		if !filepath.IsLocal(paths[i]) {
			return fmt.Errorf("%.200q is outside the project", given)
		}
	}
	args := map[string]string{}
	for name, value := range config.Build.Args {
		args[name] = substitute(string(value), project.known)
	}
	file, err := parseDockerfile(project.Files, paths[0], paths[1], config.Build.Target, args)
	if err != nil {
		return err
	}
	r.dockerfile, r.Ignored = file, append(r.Ignored, file.ignored...)
	if r.Ref, err = repositoryRef(file.base); err != nil {
		return err
	}
	// Changes under .devcontainer are held. Any other Dockerfile is the sandbox's to write, with a registry of its choosing.
	if !strings.HasPrefix(paths[0], ".devcontainer/") && !onPublicRegistry(r.Ref) {
		r.Access = NoPull
	}
	return nil
}

// repositoryRef checks a name that a repository gave. With a tag it cannot pass for "host", or for the start of an image's ID.
func repositoryRef(ref string) (string, error) {
	if _, err := name.ParseReference(ref); err != nil || strings.HasPrefix(ref, "sha256:") || strings.HasPrefix(ref, "localhost/pier-") || ref == "scratch" {
		return "", fmt.Errorf("%.200q cannot be the sandbox's image", ref)
	}
	if !strings.Contains(path.Base(ref), ":") {
		ref += ":latest"
	}
	return ref, nil
}

// onPublicRegistry reports whether a request for ref goes to a registry whose logs its publishers cannot read.
func onPublicRegistry(ref string) bool {
	parsed, err := name.ParseReference(ref)
	return err == nil && slices.Contains([]string{name.DefaultRegistry, "mcr.microsoft.com", "ghcr.io", "public.ecr.aws"}, parsed.Context().RegistryStr())
}

// lifecycleCommands reads a string, a list of arguments, or an object of those, which run in the order of their names.
func lifecycleCommands(raw json.RawMessage, fill func(string) string, top bool) (commands []string, err error) {
	var script string
	var argv []string
	var named map[string]json.RawMessage
	switch {
	case len(raw) == 0:
	case json.Unmarshal(raw, &script) == nil:
		script = fill(script)
	case json.Unmarshal(raw, &argv) == nil:
		for i := range argv {
			argv[i] = fill(argv[i])
		}
		if script, err = shellquote.Command(argv); err != nil {
			return nil, err
		}
	case top && json.Unmarshal(raw, &named) == nil:
		for _, name := range slices.Sorted(maps.Keys(named)) {
			more, err := lifecycleCommands(named[name], fill, false)
			if err != nil {
				return nil, err
			}
			commands = append(commands, more...)
		}
	default:
		return nil, errors.New("a create command must be a string, a list of strings, or an object of those")
	}
	if strings.TrimSpace(script) == "" {
		return commands, nil
	}
	return []string{substitute(script, func(kind, name, fallback string) (string, bool) {
		return "${" + name + ":-" + fallback + "}", kind == "containerEnv"
	})}, nil
}

// known gives the variables that need no container. The host's environment counts as empty, and its folder as the sandbox's.
func (p Project) known(kind, _, fallback string) (string, bool) {
	switch kind {
	case "localEnv", "env":
		return fallback, true
	case "localWorkspaceFolder", "containerWorkspaceFolder":
		return p.Mount, true
	case "localWorkspaceFolderBasename", "containerWorkspaceFolderBasename":
		return path.Base(p.Mount), true
	}
	return "", false
}

// substitute replaces each ${kind:name:fallback} that lookup knows.
func substitute(text string, lookup func(kind, name, fallback string) (string, bool)) string {
	pieces := strings.Split(text, "${")
	var out strings.Builder
	out.WriteString(pieces[0])
	for _, piece := range pieces[1:] {
		inside, after, closed := strings.Cut(piece, "}")
		kind, rest, _ := strings.Cut(inside, ":")
		name, fallback, _ := strings.Cut(rest, ":")
		if value, known := lookup(kind, name, fallback); closed && known {
			out.WriteString(value + after)
		} else {
			out.WriteString("${" + piece)
		}
	}
	return out.String()
}
