package draft

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
	"mvdan.cc/sh/v3/shell"

	"pier/internal/plain"
	"pier/policy"
)

// A service is one of Compose's, as far as a policy can say it.
type service struct {
	name, image   string
	ports         []int
	env           map[string]string
	command, data []string
	remarks       []string // on what differs from Compose
	lacks         []string // variables that it may not start without
}

func translate(name string, given composeService) (_ *service, err error) {
	switch {
	case !given.Build.IsZero():
		return nil, errors.New("it is built from the project")
	case !given.Extends.IsZero():
		return nil, errors.New("it extends another")
	case !given.Entrypoint.IsZero():
		return nil, errors.New("it replaces the image's entrypoint")
	case given.Image == "":
		return nil, errors.New("it names no image")
	}
	s := &service{name: strings.NewReplacer("_", "-", ".", "-").Replace(strings.ToLower(name)), env: map[string]string{}}
	if s.image, err = withDefaults(given.Image); err != nil {
		return nil, err
	}
	if !given.EnvFile.IsZero() {
		s.remark("env_file is not read: add its variables under env")
		s.lacks = append(s.lacks, "the variables of its env_file")
	}
	err = cmp.Or(s.addPorts(slices.Concat(given.Ports, given.Expose)), s.addEnv(given.Environment), s.addCommand(given.Command), s.addVolumes(given.Volumes))
	if err != nil {
		return nil, err
	}
	if fault, is := errors.AsType[*policy.Error](policy.Check("", []byte("sandbox:\n  services:\n"+s.yaml()), policy.Project)); is {
		return nil, errors.New(fault.Message)
	}
	return s, nil
}

func (s *service) remark(format string, args ...any) {
	s.remarks = append(s.remarks, fmt.Sprintf(format, args...))
}

func (s *service) addPorts(entries []yaml.Node) error {
	if len(entries) > maxPorts {
		return fmt.Errorf("it has more than %d ports", maxPorts)
	}
	for _, entry := range entries {
		var port struct{ Published, Target, Protocol string }
		var short string
		if entry.Decode(&short) == nil {
			short, _ = withDefaults(short) // only the host's side is likely to be a variable, and it is not used
			short, port.Protocol, _ = strings.Cut(short, "/")
			parts := append([]string{""}, strings.Split(short, ":")...)
			port.Published, port.Target = parts[len(parts)-2], parts[len(parts)-1]
		} else if err := entry.Decode(&port); err != nil {
			return err
		}
		target, _ := withDefaults(port.Target)
		number, err := strconv.Atoi(target)
		switch {
		case err != nil || cmp.Or(strings.ToLower(port.Protocol), "tcp") != "tcp":
			s.remark("the port on line %d of the compose file is left out: it is not one TCP port", entry.Line)
		case !slices.Contains(s.ports, number):
			if s.ports = append(s.ports, number); port.Published != "" && port.Published != target {
				s.remark("the sandbox reaches it at localhost:%d, not at %s", number, port.Published)
			}
		}
	}
	return nil
}

func (s *service) addEnv(given yaml.Node) error {
	values := map[string]*string{}
	var list []string
	if given.Decode(&list) != nil {
		if err := given.Decode(&values); err != nil {
			return err
		}
	}
	for _, entry := range list {
		name, value, has := strings.Cut(entry, "=")
		if values[name] = nil; has {
			values[name] = &value
		}
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value, err := "", errors.New("it would come from the host")
		if values[name] != nil {
			value, err = withDefaults(*values[name])
		}
		if err != nil {
			s.remark("%s is left out: %v", name, err)
			s.lacks = append(s.lacks, name)
		} else {
			s.env[name] = value
		}
	}
	return nil
}

func (s *service) addCommand(given yaml.Node) (err error) {
	if given.Decode(&s.command) == nil {
		for i := 0; i < len(s.command) && err == nil; i++ {
			s.command[i], err = withDefaults(s.command[i])
		}
		return err
	}
	var line string
	if err = given.Decode(&line); err == nil {
		line, err = withDefaults(line)
	}
	if err != nil {
		return err
	}
	// Compose splits the line as a shell does, but expands nothing more.
	if strings.ContainsAny(line, "$`~{") {
		return errors.New("its command cannot be split into words with certainty; write it as a list")
	}
	s.command, err = shell.Fields(line, func(string) string { return "" })
	return err
}

func (s *service) addVolumes(entries []yaml.Node) error {
	for _, entry := range entries {
		var volume struct{ Type, Source, Target string }
		var short string
		if entry.Decode(&short) == nil {
			if parts := strings.Split(short, ":"); len(parts) == 1 {
				volume.Target = short
			} else {
				volume.Source, volume.Target = parts[0], parts[1]
			}
		} else if err := entry.Decode(&volume); err != nil {
			return err
		}
		switch {
		case strings.ContainsAny(volume.Source, "/$~") || strings.HasPrefix(volume.Source, ".") || volume.Type == "bind":
			s.remark("%s is not mounted: a service sees no file of the host's", cmp.Or(short, volume.Source))
		case volume.Type != "tmpfs":
			s.data = append(s.data, volume.Target)
		}
	}
	return nil
}

// yaml returns the entry under sandbox.services. What strconv quotes is a YAML string too.
func (s *service) yaml() string {
	var out strings.Builder
	fmt.Fprintf(&out, "    %s:\n", key(s.name))
	for _, remark := range s.remarks {
		fmt.Fprintf(&out, "      # %s\n", plain.Line(remark))
	}
	fmt.Fprintf(&out, "      image: %q\n", s.image)
	writeList(&out, "ports", s.ports, strconv.Itoa)
	writeList(&out, "command", s.command, strconv.Quote)
	writeList(&out, "data", s.data, strconv.Quote)
	if len(s.env) > 0 {
		out.WriteString("      env:\n")
	}
	for _, name := range slices.Sorted(maps.Keys(s.env)) {
		fmt.Fprintf(&out, "        %s: %q\n", key(name), s.env[name])
	}
	return out.String()
}

func writeList[T any](out *strings.Builder, name string, list []T, spell func(T) string) {
	var words []string
	for _, item := range list {
		words = append(words, spell(item))
	}
	if len(words) > 0 {
		fmt.Fprintf(out, "      %s: [%s]\n", name, strings.Join(words, ", "))
	}
}

func key(name string) string {
	if spelled, _ := yaml.Marshal(name); string(spelled) == name+"\n" && plain.Line(name) == name {
		return name
	}
	return strconv.Quote(name)
}
