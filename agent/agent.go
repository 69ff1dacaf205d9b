// Package agent runs a coding agent whose built-in tools work in a sandbox. It is pier's Go SDK, and the command is built on it.
//
// [New] makes a [Session]. [Session.Prompt] gives it a task, [Session.Subscribe] shows what it does, and
// [Session.Steer] and [Session.FollowUp] talk to it meanwhile. The loop and the credentials stay in your process.
package agent

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"pier/agent/config"
	"pier/agent/llm"
	"pier/agent/llm/models"
	"pier/agent/packages"
	"pier/agent/prompt"
	"pier/agent/report"
	"pier/agent/resource"
	"pier/agent/session"
	"pier/agent/skill"
	"pier/internal/home"
	"pier/internal/plain"
	"pier/runner"
	"pier/sandbox"
)

var (
	// ErrNoSandbox means that no container could be had. Nothing is run without one.
	ErrNoSandbox = sandbox.ErrUnavailable
	// ErrNoModel means that no model was named, and none has a key.
	ErrNoModel = models.ErrNone
	// ErrBusy means that the session is at work. Steer it, follow up, or abort first.
	ErrBusy = errors.New("the agent is busy")
	// ErrAborted is the outcome of work that Abort ended.
	ErrAborted = report.ErrAborted
	// ErrCutOff means that the model ran out of output tokens.
	ErrCutOff = errors.New("the reply was cut off by the model's output limit")
)

// A Session is one agent at work in one project. It is safe for concurrent use.
type Session struct {
	// Set by New.
	home        home.Dir
	cwd         string
	stderr      io.Writer
	settings    *config.Settings
	store       session.Store
	runner      *runner.Runner
	mounts      []sandbox.Mount
	files       resource.Files
	registry    *models.Registry
	scope       []models.Choice
	toolset     toolset
	system      string
	promptParts prompt.System
	declared    session.System
	skills      []skill.Skill
	templates   []prompt.Template
	packages    []packages.Package
	installs    map[string]error // the outcome of each that was tried, by its folder
	servers     servers

	// For Reload, and for front ends.
	config       Config
	named        models.Choice // what Config says of the model and its thinking
	keyProvider  string        // whose Config.APIKey is
	contextFiles []string
	trusted      bool
	trustAnswer  config.Trust // the user's, for this run

	events     stream
	structured atomic.Bool
	forgetful  atomic.Bool
	extensions Extensions
	solitude

	mu                  sync.Mutex
	tree                *session.Tree
	model               llm.Model
	client              llm.Client
	thinking            llm.ThinkingLevel
	autoCompaction      bool
	autoRetry           bool
	steering, followUps queue
	deferred            []*llm.Message // commands that ended during other work
	work                *work
	abortRetry          func()
	closed              bool
}

// New makes a session, and starts its sandbox without waiting for it. Close it when done.
func New(c Config) (_ *Session, err error) {
	s := &Session{config: c, stderr: cmp.Or(c.Stderr, io.Discard)}
	defer func() {
		if err != nil {
			_ = s.Close() // the first error is the cause
		}
	}()
	if err := s.locate(c); err != nil {
		return nil, err
	}
	loader, err := config.Load(s.home)
	if err != nil {
		return nil, err
	}
	s.settings = &loader.Settings
	if err := s.settings.ExportProxy(); err != nil {
		return nil, err
	}
	if c.Asker, err = s.beUnattended(c); err != nil {
		return nil, err
	}
	// A session that is opened by name may bring its own working directory.
	if err := s.openTree(c.Storage); err != nil {
		return nil, err
	}
	if err := s.startSandbox(c); err != nil {
		return nil, err
	}
	trusted, err := s.trusts(c.Resources.Trust, c.Resources.AskTrust)
	if err == nil && trusted {
		err = loader.AddProject(s.files, s.projectConfig(), s.notice)
	}
	if err != nil {
		return nil, err
	}
	s.trusted = trusted
	s.adoptOptions()
	if err := s.chooseTools(c); err != nil {
		return nil, err
	}
	s.ConfigureMCP()
	if err := s.loadResources(c.Resources, trusted); err != nil {
		return nil, err
	}
	if err := s.chooseModel(c); err != nil {
		return nil, err
	}
	if c.Storage.Name != "" {
		if err := s.tree.SetName(c.Storage.Name); err != nil {
			return nil, err
		}
	}
	if err := s.extensions.open(s); err != nil {
		return nil, err
	}
	return s, nil
}

func (s *Session) locate(c Config) (err error) {
	if c.Home == "" {
		s.home, err = home.Find()
	} else {
		c.Home, err = filepath.Abs(c.Home)
		s.home = home.Dir(c.Home)
	}
	if err == nil {
		s.cwd, err = realDir(c.Dir)
	}
	return err
}

func realDir(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	if info, err := os.Stat(dir); err != nil {
		return "", err
	} else if !info.IsDir() {
		return "", fmt.Errorf("%s is not a folder", dir)
	}
	return filepath.EvalSymlinks(dir)
}

// Close aborts any work and leaves the sandbox, which is kept for the next session in the project.
func (s *Session) Close() error {
	s.mu.Lock()
	closed := s.closed
	s.closed = true
	s.mu.Unlock()
	if closed {
		return nil
	}
	<-s.Abort()
	s.extensions.close()
	var errs []error
	if set := s.MCP(); set != nil {
		set.Close()
	}
	if s.runner != nil {
		errs = append(errs, s.runner.Close())
	}
	s.extensions.tasks.Wait()
	if tree := s.Tree(); tree != nil {
		errs = append(errs, tree.Close())
	}
	s.notifier.running.Wait()
	return errors.Join(errs...)
}

func (s *Session) notice(text string) { fmt.Fprintln(s.stderr, "pier:", plain.Text(text)) }

// Options are the settings that can change during a session.
type Options struct {
	AutoCompaction bool
	AutoRetry      bool
	SteeringMode   config.QueueMode
	FollowUpMode   config.QueueMode
}

func (s *Session) adoptOptions() {
	s.autoCompaction, s.autoRetry = s.settings.Compaction.Enabled, s.settings.Retry.Enabled
	s.steering.mode, s.followUps.mode = s.settings.SteeringMode, s.settings.FollowUpMode
}

// Options returns the options in force.
func (s *Session) Options() Options {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Options{s.autoCompaction, s.autoRetry, s.steering.mode, s.followUps.mode}
}

// SettingsFile returns the path of the user's settings.
func (s *Session) SettingsFile() string { return s.home.Path("settings.json") }

// SetOptions changes the options for this session. The settings file stays as it is.
func (s *Session) SetOptions(o Options) error {
	if err := cmp.Or(o.SteeringMode.Check(), o.FollowUpMode.Check()); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.autoCompaction, s.autoRetry, s.steering.mode, s.followUps.mode = o.AutoCompaction, o.AutoRetry, o.SteeringMode, o.FollowUpMode
	return nil
}
