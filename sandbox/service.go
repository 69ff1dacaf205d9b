package sandbox

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"

	specs "github.com/opencontainers/runtime-spec/specs-go"

	"pier/images"
	"pier/internal/plain"
	"pier/policy"
	"pier/sandbox/keeper/control"
	"pier/sandbox/wire"
)

const (
	servicePrefix = "service-"
	dataPrefix    = "data-"

	maxServicePorts = 100
)

// A Service is one run's connection to a container beside the sandbox. The two share no namespace:
// on the sandbox's loopback, a service could use its proxy. pier carries each connection across.
type Service struct {
	Ports []int

	guest *wire.Client
	ended chan struct{}
	why   error // set before ended is closed
}

// Service starts the project's service of that name unless it runs, and returns when it takes connections.
func (p *Prepared) Service(ctx context.Context, name string, config policy.Service) (*Service, error) {
	service, err := p.service(ctx, aside{p.project, servicePrefix + name}, config)
	if err != nil {
		return nil, unavailable(ctx, fmt.Errorf("the service %s: %s", name, plain.Text(err.Error())))
	}
	return service, nil
}

func (p *Prepared) service(ctx context.Context, a aside, config policy.Service) (*Service, error) {
	image, err := p.pull(ctx, config.Image, images.WithLogin)
	if err != nil {
		return nil, err
	}
	program := wire.Service{
		Argv: slices.Concat(image.Config.Entrypoint, image.Config.Cmd), Dir: image.Config.WorkingDir,
		StopSignal: image.Config.StopSignal, Ports: servicePorts(config, image),
	}
	if len(config.Command) > 0 {
		program.Argv = slices.Concat(image.Config.Entrypoint, config.Command)
	}
	if len(program.Argv) == 0 || len(program.Ports) == 0 {
		return nil, fmt.Errorf("the image %s does not say what to run or on which ports; give the service a command and ports", config.Image)
	}
	if len(program.Ports) > maxServicePorts {
		return nil, fmt.Errorf("it has more than %d ports; list those that you need in its `ports`", maxServicePorts)
	}
	limits := p.config.Limits
	program.Idle, limits.Idle = limits.Idle, 0
	// containerd takes names of up to 76 characters, with no two hyphens together.
	words := strings.FieldsFunc(a.role[:min(len(a.role), 32)], func(r rune) bool { return r == '-' || r == '_' })
	name := p.project.name(strings.Join(append(words, shortHash(a.role, image.ID, p.guestVersion, p.config.Runtime, limits, config)), "-"))

	unlock, err := a.lock(ctx, nil)
	if err != nil {
		return nil, err
	}
	defer unlock()
	if service, err := a.watch(ctx, name, program.Ports); err == nil || ctx.Err() != nil {
		return service, err
	}
	if err := a.clear(ctx, func(name string) error { return a.stop(ctx, name, false) }); err != nil {
		return nil, err
	}
	fmt.Fprintf(p.config.Progress, "pier: starting the service %s (%s)\n", strings.TrimPrefix(a.role, servicePrefix), config.Image)
	if len(dataFolders(config, image)) == 0 {
		fmt.Fprintln(p.config.Progress, "pier: its image declares no volume, so it keeps only the folders that its `data` lists")
	}
	err = a.start(ctx, p, name, image, func(machine Machine, guestDir string) *specs.Spec {
		return serviceSpec(p, a, machine, guestDir, image, config, program)
	})
	var service *Service
	if err == nil {
		service, err = a.watch(ctx, name, program.Ports)
	}
	// After an interruption it goes on by itself: to end it now could leave its data half made.
	if err != nil && ctx.Err() == nil {
		err = errors.Join(err, a.clear(ctx, nil))
	}
	return service, err
}

func serviceSpec(p *Prepared, a aside, machine Machine, guestDir string, image Image, config policy.Service, program wire.Service) *specs.Spec {
	env := images.Env(image.Env)
	for _, name := range slices.Sorted(maps.Keys(config.Env)) {
		env = env.With(name + "=" + config.Env[name])
	}
	options := []option{noNewPrivileges}
	if machine.OneUser {
		// Its start script could not leave root, and servers refuse to run as that.
		options = append(options, asUser(control.UID, control.GID), onlyCapabilities())
	} else {
		program.Argv = AsUser(image.Config.User, program.Argv)
	}
	argument, _ := json.Marshal(program) // it holds only strings and numbers
	spec := asideSpec(p, guestDir, a.dir(), env, "service", string(argument))
	for _, apply := range options {
		apply(spec)
	}
	for _, at := range dataFolders(config, image) {
		source := p.project.name(dataPrefix + strings.TrimPrefix(a.role, servicePrefix) + "-" + shortHash(at))
		spec.Mounts = append(spec.Mounts, specs.Mount{Destination: at, Type: VolumeMount, Source: source, Options: []string{CopyUp}})
	}
	return spec
}

func dataFolders(config policy.Service, image Image) (folders []string) {
	for _, at := range slices.AppendSeq(slices.Clone(config.Data), maps.Keys(image.Config.Volumes)) {
		folders = append(folders, path.Join("/", at))
	}
	slices.Sort(folders)
	return slices.Compact(folders)
}

func servicePorts(config policy.Service, image Image) (ports []uint16) {
	for _, port := range config.Ports {
		ports = append(ports, uint16(port))
	}
	for exposed := range image.Config.ExposedPorts {
		if port, err := strconv.ParseUint(strings.TrimSuffix(exposed, "/tcp"), 10, 16); err == nil && len(config.Ports) == 0 {
			ports = append(ports, uint16(port))
		}
	}
	slices.Sort(ports)
	return slices.Compact(ports)
}

func shortHash(parts ...any) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%#v", parts))
	return fmt.Sprintf("%x", sum[:5])
}

// watch connects to a service's container, and waits until it is ready.
func (a aside) watch(ctx context.Context, name string, ports []uint16) (*Service, error) {
	guest, err := a.dial(ctx, name)
	if err != nil {
		return nil, err
	}
	s := &Service{guest: guest, ended: make(chan struct{})}
	for _, port := range ports {
		s.Ports = append(s.Ports, int(port))
	}
	ready := make(chan struct{})
	go func() {
		defer close(s.ended)
		s.why = guest.WatchService(func() { close(ready) })
	}()
	// The guest gives up sooner, and says more.
	ctx, cancel := context.WithTimeout(ctx, 2*control.StartTimeout)
	defer cancel()
	select {
	case <-ready:
		return s, nil
	case <-s.ended:
	case <-ctx.Done():
	}
	s.Close()
	return nil, cmp.Or(ctx.Err(), s.why)
}

// stop fails only if the service is in use. One that does not answer has nothing more to save.
func (a aside) stop(ctx context.Context, name string, force bool) error {
	guest, err := a.dial(ctx, name)
	if err != nil {
		return ctx.Err()
	}
	defer guest.Close()
	if refusal, ok := errors.AsType[*wire.Error](guest.StopService(ctx, force)); ok {
		return refusal
	}
	return ctx.Err()
}

// stopServices lets each service save its data.
func (p Project) stopServices(ctx context.Context) {
	found, _ := p.Engine.List(ctx, p.labels()) // the removal that follows reports an engine's failure
	var stops sync.WaitGroup
	for _, r := range found {
		if role := r.Labels[labelInstance]; r.Running && strings.HasPrefix(role, servicePrefix) {
			stops.Go(func() { _ = aside{p, role}.stop(ctx, r.Name, true) })
		}
	}
	stops.Wait()
}

// Dial connects to one of the service's ports.
func (s *Service) Dial(port int) (net.Conn, error) {
	// With no context: cancelling an opening can end the whole session.
	return s.guest.Open(context.Background(), wire.KindNetPublish, port)
}

// Ended returns why the service is gone, or nil while it runs.
func (s *Service) Ended() error {
	select {
	case <-s.ended:
		if errors.Is(s.why, wire.ErrLost) {
			return errors.New("its container was stopped")
		}
		return s.why
	default:
		return nil
	}
}

// Close leaves the service, which stays for as long as an idle sandbox does.
func (s *Service) Close() {
	s.guest.Close()
	<-s.ended
}
