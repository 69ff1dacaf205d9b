package tui

import (
	"cmp"
	"context"
	"image/color"
	"io"
	"strings"
	"sync"
	"time"

	tea "charm.land/bubbletea/v2"
	"github.com/charmbracelet/colorprofile"

	"pier/agent"
	"pier/agent/tui/display"
	"pier/agent/tui/editor"
	"pier/agent/tui/keys"
	"pier/agent/tui/prefs"
	"pier/agent/tui/theme"
	"pier/agent/tui/transcript"
	"pier/internal/home"
	"pier/runner"
	"pier/runner/audit"
)

// A dialog takes the editor's place until it is over.
type dialog interface {
	Update(tea.Msg) (done bool)
	View(t *theme.Theme, width, height int) []string
}

// model joins the components. Each embedded part has a file of its own.
type model struct {
	config  Config
	home    home.Dir
	ctx     context.Context
	cancel  context.CancelFunc
	tasks   sync.WaitGroup
	mail    mailbox
	notices notices
	cmds    []tea.Cmd // for the present update to return
	failure error     // what the interface ends with

	session *agent.Session // nil until there is a model to talk to
	runner  *runner.Runner

	prefs         prefs.Prefs
	keys          *keys.Map
	themes        theme.Set
	theme         *theme.Theme
	background    color.Color
	profile       colorprofile.Profile
	width, height int
	focused       bool // the terminal has said so

	display    *display.Display
	redrawing  bool // a frame waits for the terminal to catch up
	transcript *transcript.Transcript
	pictures   transcript.Images
	editor     *editor.Editor
	dialog     dialog
	lastPress  map[keys.Action]time.Time

	feed
	outbox
	attachments
	completion
	approvals
	box
	activity
	totals
	extensions
	visit
}

func newModel(ctx context.Context, c Config) *model {
	m := &model{config: c, home: home.Dir(c.Agent.Home), keys: keys.Default(), profile: colorProfile(), theme: &theme.Theme{}, lastPress: map[keys.Action]time.Time{}}
	m.ctx, m.cancel = context.WithCancel(ctx)
	m.mail.signal = make(chan struct{}, 1)
	m.notices.show = func(text string) { m.mail.post(func() { m.notices.shown(); m.showNotice(text) }) }
	m.transcript, m.editor = transcript.New(transcript.Look{Theme: m.theme}), editor.New(m.keys)
	m.display = display.New(c.Stdout, m.profile)
	m.loadPrefs()
	return m
}

// open makes the session. Its sandbox starts in the background.
func (m *model) open() error {
	c := m.config.Agent
	c.Asker, c.Stderr, c.ExtensionUI = asker{m}, &m.notices, extensionUI{m}
	s, err := agent.New(c)
	if err != nil {
		return err
	}
	m.session, m.runner = s, s.Runner()
	prompts, err := m.config.Opening(s)
	if err != nil {
		return err
	}
	s.ForgetCompacted()
	s.Subscribe(m.listen)
	m.runner.Watch(func(record audit.Record) { m.mail.post(func() { m.recorded(record) }) })
	m.loadThemes()
	m.showSession()
	for _, text := range m.runner.Policy().Notices {
		m.note(theme.Warning, text)
	}
	m.awaitSandbox()
	m.awaitExtensions()
	for _, prompt := range prompts {
		m.unsent = append(m.unsent, outgoing{Prompt: prompt})
	}
	m.mail.post(m.flush)
	return nil
}

func (m *model) close() (err error) {
	m.notices.handOver(cmp.Or(m.config.Agent.Stderr, io.Discard))
	m.cancel()
	if m.leave != nil {
		m.leave()
		m.tasks.Wait()
		return nil
	}
	// Work that ended in a panic never finishes, and Close would wait for it.
	if m.tasks.Wait(); m.session != nil && m.session.Activity() == agent.Idle {
		err = m.session.Close()
	}
	return err
}

func (m *model) do(cmd tea.Cmd) { m.cmds = append(m.cmds, cmd) }

func (m *model) quit(err error) {
	m.failure = cmp.Or(m.failure, err)
	m.do(tea.Quit)
}

func (m *model) note(role theme.Role, text string) {
	m.transcript.Add(&transcript.Note{Role: role, Text: text})
}

// failed shows an error, and reports whether there was one.
func (m *model) failed(err error) bool {
	if err != nil {
		m.note(theme.Error, err.Error())
		m.transcript.Bottom()
	}
	return err != nil
}

// Init implements [tea.Model].
func (m *model) Init() tea.Cmd {
	m.tasks.Go(m.retakeAfterStops)
	return tea.RequestBackgroundColor
}

// Update implements [tea.Model].
func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case mailMsg:
		for _, do := range m.mail.take() {
			do()
		}
	case tea.KeyPressMsg, tea.PasteMsg:
		m.input(msg)
	case tea.MouseMsg:
		m.mouse(msg)
	case tea.WindowSizeMsg:
		m.width, m.height = msg.Width, msg.Height
		m.restyle()
	case tea.BackgroundColorMsg:
		m.background = msg.Color
		m.restyle()
	case tea.FocusMsg:
		m.focused = true
		m.lookAtProject()
	case tea.BlurMsg:
		m.focused = false
	}
	m.keepTicking()
	m.shareScreen()
	m.draw()
	cmds := m.cmds
	m.cmds = nil
	return m, tea.Batch(cmds...)
}

// showNotice adds a line from the session's stderr. The progress of a download stays on one line.
func (m *model) showNotice(text string) {
	isProgress := strings.HasSuffix(text, " so far")
	if isProgress && m.progress != nil {
		m.progress.Text = text
		m.progress.Changed()
		return
	}
	note := &transcript.Note{Role: theme.Muted, Text: text}
	if m.progress = nil; isProgress {
		m.progress = note
	} else if m.started {
		note.Role = theme.Warning
	}
	m.transcript.Add(note)
}
