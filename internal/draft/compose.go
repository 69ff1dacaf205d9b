package draft

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"pier/images"
	"pier/internal/yamlsize"
)

const (
	maxComposeFile = 1 << 20
	maxServices    = 100
	maxPorts       = 1000
	maxValue       = 64 << 10
)

// A composeService has the keys that pier reads. Those that Compose lets be written in several forms stay nodes.
type composeService struct {
	Image                            string
	Profiles                         []string
	Ports, Expose, Volumes           []yaml.Node
	Environment, Command, Entrypoint yaml.Node
	Build, Extends                   yaml.Node
	EnvFile                          yaml.Node `yaml:"env_file"`
}

func (d *Draft) offerServices(project images.Project) {
	file, services, err := readCompose(project)
	if err != nil {
		d.Notices = append(d.Notices, fmt.Sprintf("no services are offered from %s: %v", file, err))
	}
	for _, name := range slices.Sorted(maps.Keys(services)) {
		var given composeService
		var s *service
		if err = new(services[name]).Decode(&given); err == nil {
			s, err = translate(name, given)
		}
		if err == nil && slices.ContainsFunc(d.Offers, func(o Offer) bool { return o.service != nil && o.Name == s.name }) {
			err = fmt.Errorf("another is named %s already", s.name)
		}
		if err != nil {
			d.Notices = append(d.Notices, fmt.Sprintf("the service %s in %s is not offered: %v", name, file, err))
			continue
		}
		d.offerService(s, len(given.Profiles) == 0) // Compose starts one that has a profile only on request
	}
}

// offerService suggests none that is likely to fail, since that would keep the sandbox from starting.
func (d *Draft) offerService(s *service, wanted bool) {
	d.Offers = append(d.Offers, Offer{Section: Services, Name: s.name, Why: s.image, Chosen: wanted, service: s})
	doubt := d.Clash()
	if wanted && len(s.lacks) > 0 {
		doubt = fmt.Errorf("you would have to fill in %s", strings.Join(s.lacks, ", "))
	}
	if doubt != nil {
		d.Offers[len(d.Offers)-1].Chosen = false
		d.Notices = append(d.Notices, fmt.Sprintf("the service %s is not suggested: %v", s.name, doubt))
	}
}

// readCompose finds the file as Compose does: in the starting folder, or the nearest above it.
func readCompose(project images.Project) (file string, services map[string]yaml.Node, err error) {
	for dir := project.Sub; ; dir = path.Dir(dir) {
		for _, name := range []string{"compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"} {
			file = path.Join(dir, name)
			data, err := project.Files.ReadFile(file, maxComposeFile)
			if errors.Is(err, fs.ErrNotExist) {
				continue
			}
			var document struct{ Services map[string]yaml.Node }
			var root yaml.Node
			if err == nil {
				err = cmp.Or(yaml.Unmarshal(data, &root), yamlsize.Check(&root, 2*maxComposeFile))
			}
			if err == nil {
				err = root.Decode(&document)
			}
			switch {
			case err != nil:
				return file, nil, err
			case len(document.Services) == 0:
				return file, nil, errors.New(`it lists none under "services"`)
			case len(document.Services) > maxServices:
				return file, nil, fmt.Errorf("it lists more than %d", maxServices)
			}
			return file, document.Services, nil
		}
		if dir == "." {
			return "", nil, nil
		}
	}
}

// withDefaults puts each variable's default in its place. One with none would come from the host or from .env.
func withDefaults(text string) (_ string, err error) {
	if len(text) > maxValue {
		return "", fmt.Errorf("it has a value of more than %d KiB", maxValue>>10)
	}
	if bare := strings.ReplaceAll(text, "$$", ""); strings.LastIndex(bare, "${") > strings.LastIndex(bare, "}") {
		return "", errors.New("it has a ${ that is not closed")
	}
	text = os.Expand(text, func(expression string) string {
		if expression == "$" {
			return "$"
		}
		name, fallback, has := strings.Cut(expression, "-")
		if !has || strings.ContainsAny(name, "?+") || strings.Contains(fallback, "$") {
			err = fmt.Errorf("it depends on the variable %s", strings.FieldsFunc(name+":x", func(r rune) bool { return strings.ContainsRune(":?+", r) })[0])
		}
		return fallback
	})
	return text, err
}
