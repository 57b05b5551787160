package plan

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"time"

	"github.com/fnmesh/fnmesh/routing/internal/strictjson"
)

type (
	plainPlan Plan
	planJSON  struct {
		*plainPlan
		Interval    *strictjson.Duration `json:"interval,omitzero"`
		Warmup      *strictjson.Duration `json:"warmup,omitzero"`
		MaxHold     *strictjson.Duration `json:"max_hold,omitzero"`
		ScoreWindow *strictjson.Duration `json:"score_window,omitzero"`
		Patience    *patience            `json:"patience,omitzero"`
		Watch       *watchTime           `json:"watch,omitzero"`
	}
)

func (p *Plan) wire() *planJSON {
	type duration = *strictjson.Duration
	return &planJSON{
		(*plainPlan)(p), duration(&p.Interval), duration(&p.Warmup), duration(&p.MaxHold), duration(&p.ScoreWindow),
		(*patience)(&p.Patience), (*watchTime)(&p.Watch),
	}
}

// In a Plan a zero duration asks for the default, so none at all is a negative one.
type (
	patience  time.Duration
	watchTime time.Duration
)

func (p patience) IsZero() bool                 { return p == 0 }
func (p patience) MarshalText() ([]byte, error) { return writeOr(time.Duration(p), "never"), nil }
func (p *patience) UnmarshalText(text []byte) error {
	if string(text) == "never" {
		*p = -1
		return nil
	}
	d, err := time.ParseDuration(string(text))
	if err != nil || d <= 0 {
		return fmt.Errorf(`the patience is %.40q; want a time such as "15m", or "never"`, text)
	}
	*p = patience(d)
	return nil
}

func (w watchTime) IsZero() bool                 { return w == 0 }
func (w watchTime) MarshalText() ([]byte, error) { return writeOr(time.Duration(w), "0"), nil }
func (w *watchTime) UnmarshalText(text []byte) error {
	d, err := time.ParseDuration(string(text))
	if err != nil || d < 0 {
		return fmt.Errorf(`the watch is %.40q; want a time such as "1h", or "0"`, text)
	}
	*w = watchTime(cmp.Or(d, -1))
	return nil
}

func writeOr(d time.Duration, none string) []byte {
	if d < 0 {
		return []byte(none)
	}
	return []byte(d.String())
}

// MarshalJSON implements [json.Marshaler].
func (p Plan) MarshalJSON() ([]byte, error) {
	data, err := json.Marshal(p.wire())
	if err != nil || p.Off == nil {
		return data, err
	}
	var keys map[string]json.RawMessage
	err = json.Unmarshal(data, &keys)
	for _, key := range p.Off {
		keys[key] = json.RawMessage("false")
	}
	data, _ = json.Marshal(keys) // they are JSON already
	return data, err
}

// UnmarshalJSON implements [json.Unmarshaler]. It refuses unknown fields.
func (p *Plan) UnmarshalJSON(data []byte) error {
	err := strictjson.Unmarshal(data, p.wire())
	if err != nil || !bytes.Contains(data, []byte("false")) {
		return err
	}
	var keys map[string]json.RawMessage
	err = json.Unmarshal(data, &keys)
	for _, field := range Fields(p) {
		if string(keys[field.Key]) == "false" {
			p.Off = append(p.Off, field.Key)
		}
	}
	return err
}
