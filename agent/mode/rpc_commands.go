package mode

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"pier/agent"
	"pier/agent/config"
	"pier/agent/llm"
	"pier/internal/jsonc"
)

// command has the members of every command.
type command struct {
	ID   json.RawMessage `json:"id"`
	Type string          `json:"type"`

	Message            string            `json:"message"`
	Images             []llm.Block       `json:"images"`
	StreamingBehavior  string            `json:"streamingBehavior"`
	Provider           string            `json:"provider"`
	ModelID            string            `json:"modelId"`
	Level              llm.ThinkingLevel `json:"level"`
	Mode               config.QueueMode  `json:"mode"`
	Enabled            bool              `json:"enabled"`
	CustomInstructions string            `json:"customInstructions"`
	Command            string            `json:"command"`
	ExcludeFromContext bool              `json:"excludeFromContext"`
	ParentSession      string            `json:"parentSession"`
	SessionPath        string            `json:"sessionPath"`
	OutputPath         string            `json:"outputPath"`
	EntryID            string            `json:"entryId"`
	Since              string            `json:"since"`
	Name               string            `json:"name"`
	dialogReply
}

func (c command) checkMessage() error {
	if strings.TrimSpace(c.Message) == "" && len(c.Images) == 0 {
		return errors.New("the message is empty")
	}
	if slices.ContainsFunc(c.Images, func(b llm.Block) bool { return b.Type != llm.BlockImage || b.Data == "" || b.MimeType == "" }) {
		return errors.New(`each of images needs "type": "image", data and mimeType`)
	}
	return nil
}

// object is the data of a response.
type object map[string]any

// null is data that is written, unlike nil.
func null() json.RawMessage { return json.RawMessage("null") }

// execute carries out a command that is over at once, or as soon as the present work has been aborted.
func (r *RPC) execute(c command) (data any, err error) {
	s := r.session
	switch c.Type {
	case "get_report":
		return s.Report(nil), nil
	case "steer", "follow_up":
		if err := c.checkMessage(); err != nil {
			return nil, err
		}
		if c.Type == "steer" {
			s.Steer(c.Message, c.Images...)
		} else {
			s.FollowUp(c.Message, c.Images...)
		}
		return object{"disposition": "queued"}, nil
	case "clear_queue":
		return s.ClearQueue(), nil
	case "abort":
		<-s.Abort()
		return nil, nil
	case "abort_retry":
		s.AbortRetry()
		return nil, nil
	case "abort_bash":
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.abortBash != nil {
			r.abortBash()
		}
		return nil, nil
	case "set_steering_mode", "set_follow_up_mode", "set_auto_compaction", "set_auto_retry":
		return nil, setOption(s, c)
	case "new_session", "switch_session", "fork", "clone":
		return switchSession(s, c)
	case "set_session_name":
		if strings.TrimSpace(c.Name) == "" {
			return nil, errors.New("the name is empty")
		}
		return nil, s.SetName(c.Name)
	case "export_html":
		path, err := s.Export(c.OutputPath)
		return object{"path": path}, err

	case "set_model":
		if !slices.ContainsFunc(s.Models(), func(m llm.Model) bool { return m.Provider == c.Provider && m.ID == c.ModelID }) {
			return nil, fmt.Errorf("there is no model %s/%s with a key", c.Provider, c.ModelID)
		}
		err := s.SetModel(c.Provider + "/" + c.ModelID)
		return s.Model(), err
	case "cycle_model":
		switched, scoped, err := s.CycleModel()
		if !switched {
			return null(), err
		}
		return object{"model": s.Model(), "thinkingLevel": s.Thinking(), "isScoped": scoped}, err
	case "set_thinking_level":
		return nil, s.SetThinking(c.Level)
	case "cycle_thinking_level":
		levels := s.Model().ThinkingLevels()
		if len(levels) < 2 {
			return null(), nil
		}
		err := s.SetThinking(levels[(slices.Index(levels, s.Thinking())+1)%len(levels)])
		return object{"level": s.Thinking()}, err
	}
	return query(s, c)
}

// setOption changes an option and, as in Pi, saves it as the user's setting.
func setOption(s *agent.Session, c command) error {
	options := s.Options()
	var setting string
	var value any
	switch c.Type {
	case "set_steering_mode":
		options.SteeringMode, setting, value = c.Mode, "steeringMode", c.Mode
	case "set_follow_up_mode":
		options.FollowUpMode, setting, value = c.Mode, "followUpMode", c.Mode
	case "set_auto_compaction":
		options.AutoCompaction, setting, value = c.Enabled, "compaction.enabled", c.Enabled
	case "set_auto_retry":
		options.AutoRetry, setting, value = c.Enabled, "retry.enabled", c.Enabled
	}
	if err := s.SetOptions(options); err != nil {
		return err
	}
	if err := jsonc.Save(s.SettingsFile(), value, strings.Split(setting, ".")...); err != nil {
		return fmt.Errorf("%s holds for this process, but cannot be saved: %w", setting, err)
	}
	return nil
}

func switchSession(s *agent.Session, c command) (data object, err error) {
	<-s.Abort()
	data = object{"cancelled": false}
	switch c.Type {
	case "new_session":
		err = s.Reset(c.ParentSession)
	case "switch_session":
		err = s.Switch(c.SessionPath)
	case "fork":
		data["text"], err = s.Fork(c.EntryID)
	case "clone":
		err = s.Clone()
	}
	if errors.Is(err, agent.ErrCancelled) {
		return object{"cancelled": true}, nil
	}
	return data, err
}
