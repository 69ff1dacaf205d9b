package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/spf13/viper"

	"pier/agent/llm"
	"pier/agent/resource"
	"pier/internal/home"
	"pier/internal/hostpath"
	"pier/internal/jsonc"
)

// A Loader merges settings files. It never writes to one.
type Loader struct {
	Settings Settings
	merged   *viper.Viper
}

// Load reads the user's settings.
func Load(dir home.Dir) (*Loader, error) {
	l := &Loader{Settings: Settings{
		Shared:            defaults(),
		thinkingByModel:   map[string]llm.ThinkingLevel{},
		compactionByModel: map[string]tokenOverride{},
	}}
	path := dir.Path("settings.json")
	data, err := resource.Files{}.Read(path, resource.MaxText)
	if resource.Missing(err) {
		return l, nil
	}
	if err != nil {
		return nil, err
	}
	s := &l.Settings
	if err := jsonc.Unmarshal(path, data, &s.Personal); err != nil {
		return nil, err
	}
	if !slices.Contains([]string{"", "ask", "always", "never"}, s.DefaultProjectTrust) {
		return nil, fmt.Errorf("%s: defaultProjectTrust must be ask, always or never, found %q", path, s.DefaultProjectTrust)
	}
	_, err = l.merge(path, data, &s.User)
	return l, err
}

// AddProject lays a trusted project's settings, from the .pi folder at dir, over the user's.
func (l *Loader) AddProject(files resource.Files, dir string, notice func(string)) error {
	path := filepath.Join(dir, "settings.json")
	data, err := files.Read(path, resource.MaxText)
	if resource.Missing(err) {
		return nil
	}
	if err != nil {
		return err
	}
	lists := &l.Settings.Project
	keys, err := l.merge(path, data, lists)
	if err != nil {
		return err
	}
	for _, key := range []string{
		"sessionDir", "defaultProjectTrust", "httpProxy", "httpIdleTimeoutMs", "extensionTimeoutMs",
		"shellPath", "externalEditor", "npmCommand", "selfUpdateCommand", "notifyCommand",
	} {
		if slices.Contains(keys, strings.ToLower(key)) {
			notice(fmt.Sprintf("%s: ignored %s, which a project cannot set", path, key))
		}
	}
	outside := func(item string) bool {
		if hostpath.Under(files.Root, resource.Abs(dir, item)) && !strings.HasPrefix(item, "~") {
			return false
		}
		notice(fmt.Sprintf("%s: ignored %q, which is outside the project", path, item))
		return true
	}
	lists.Skills, lists.Prompts = slices.DeleteFunc(lists.Skills, outside), slices.DeleteFunc(lists.Prompts, outside)
	return nil
}

// merge adds one file, and returns its keys in lower case. Only Shared and lists are written to.
func (l *Loader) merge(path string, data []byte, lists *Lists) (keys []string, err error) {
	var values map[string]any
	var byModel struct {
		Thinking   map[string]llm.ThinkingLevel `json:"modelThinkingLevels"`
		Compaction struct {
			Overrides map[string]tokenOverride `json:"modelOverrides"`
		} `json:"compaction"`
	}
	// Decoding into Shared first gives a wrong type its line, which viper would not.
	var own Shared
	for _, into := range []any{&own, lists, &byModel, &values} {
		if err := jsonc.Unmarshal(path, data, into); err != nil {
			return nil, err
		}
	}
	if len(own.ThinkingBudgets) > maxBudgets {
		return nil, fmt.Errorf("%s: thinkingBudgets has more than %d levels", path, maxBudgets)
	}
	s := &l.Settings
	maps.Copy(s.thinkingByModel, byModel.Thinking)
	for model, next := range byModel.Compaction.Overrides {
		last := s.compactionByModel[model]
		s.compactionByModel[model] = tokenOverride{cmp.Or(next.ReserveTokens, last.ReserveTokens), cmp.Or(next.KeepRecentTokens, last.KeepRecentTokens)}
	}

	if l.merged == nil {
		l.merged = viper.New()
	}
	s.Shared = defaults()
	if err := errors.Join(l.merged.MergeConfigMap(fieldsOf(reflect.TypeFor[Shared](), values)), l.merged.Unmarshal(&s.Shared)); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if err := s.check(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	for key := range values {
		keys = append(keys, strings.ToLower(key))
	}
	return keys, nil
}

const maxBudgets = 100

// fieldsOf returns the values that a struct has a place for. Viper's time grows with the square of its keys, and faster with their depth.
func fieldsOf(shape reflect.Type, values map[string]any) map[string]any {
	kept := map[string]any{}
	for key, value := range values {
		name, rest, dotted := strings.Cut(key, ".")
		field, found := shape.FieldByNameFunc(func(field string) bool { return strings.EqualFold(field, name) })
		switch inner, isObject := value.(map[string]any); {
		case !found:
		case dotted:
			if !isObject && field.Type.Kind() == reflect.Struct && len(fieldsOf(field.Type, map[string]any{rest: value})) > 0 {
				kept[key] = value
			}
		case isObject && field.Type.Kind() == reflect.Struct:
			kept[key] = fieldsOf(field.Type, inner)
		default:
			kept[key] = value
		}
	}
	return kept
}

func (s *Settings) check() (err error) {
	if s.DefaultThinkingLevel != "" {
		if s.DefaultThinkingLevel, err = llm.ParseThinkingLevel(string(s.DefaultThinkingLevel)); err != nil {
			return fmt.Errorf("defaultThinkingLevel: %w", err)
		}
	}
	for model, level := range s.thinkingByModel {
		if s.thinkingByModel[model], err = llm.ParseThinkingLevel(string(level)); err != nil {
			return fmt.Errorf("modelThinkingLevels: %s: %w", model, err)
		}
	}
	for key, mode := range map[string]QueueMode{"steeringMode": s.SteeringMode, "followUpMode": s.FollowUpMode} {
		if err := mode.Check(); err != nil {
			return fmt.Errorf("%s: %w", key, err)
		}
	}
	for key, n := range map[string]int{
		"compaction.reserveTokens": s.Compaction.ReserveTokens, "compaction.keepRecentTokens": s.Compaction.KeepRecentTokens,
		"retry.maxRetries": s.Retry.MaxRetries, "retry.baseDelayMs": s.Retry.BaseDelayMs, "retry.maxAgentDelayMs": s.Retry.MaxAgentDelayMs,
	} {
		if n < 0 || n > math.MaxInt32 {
			return fmt.Errorf("%s must be from 0 to %d, found %d", key, math.MaxInt32, n)
		}
	}
	return nil
}
