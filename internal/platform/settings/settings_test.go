package settings_test

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/memroll/memroll/internal/platform/settings"
)

type colour string

func (colour) Choices() []string { return []string{"red", "green"} }

type Shared struct {
	Seed int64 `yaml:"seed" default:"7" v1:""`
}

type paint struct {
	Own  Shared `yaml:",inline"`
	Coat struct {
		Colour  colour        `yaml:"colour" default:"red"`
		Others  []colour      `yaml:"others"`
		Layers  int           `yaml:"layers" default:"2" min:"1" v1:""`
		Brush   string        `yaml:"brush" fixed:"no"`
		Primer  bool          `yaml:"primer" fixed:"eval"`
		Between time.Duration `yaml:"between" min:"0"`
	} `yaml:"coat" fixed:"run eval"`
}

func set(p *paint, key, text string) error {
	s, err := settings.Of("", p).Find(key)
	if err != nil {
		return err
	}
	return s.Set(text)
}

func Example() {
	type Settings struct {
		Patience int `yaml:"patience" default:"3" min:"1" help:"steps before a hint"`
	}
	v := settings.Default[Settings]()
	s, _ := settings.Of("maze", &v).Find("maze.patience")
	fmt.Println(v.Patience, s.Set("0"))
	// Output: 3 maze.patience is "0"; it must be at least 1
}

func TestAFieldIsFixedAsItsSectionIsUnlessItSaysOtherwise(t *testing.T) {
	p := settings.Default[paint]()
	all := settings.Of("", &p)
	want := map[string]string{"coat.layers": "2"}
	if got := all.Fixed(settings.Run).Pins(); !maps.Equal(got, want) {
		t.Errorf("at the defaults: %v", got)
	}
	p.Own.Seed, p.Coat.Colour, p.Coat.Brush, p.Coat.Primer = 8, "green", "wide", true
	want["coat.colour"] = "green"
	if got := all.Fixed(settings.Run).Pins(); !maps.Equal(got, want) {
		t.Errorf("for a run: %v", got)
	}
	want["coat.primer"] = "true"
	if got := all.Fixed(settings.Eval).Pins(); !maps.Equal(got, want) {
		t.Errorf("for an evaluation: %v", got)
	}
}

func TestAPinGivesItsValueBack(t *testing.T) {
	was, now := settings.Default[paint](), settings.Default[paint]()
	was.Coat.Others, was.Coat.Between = []colour{"green", "red"}, time.Hour
	pins := settings.Of("", &was).Values()
	for _, s := range settings.Of("", &now) {
		if err := s.SetPin(pins[s.Key]); err != nil {
			t.Error(err)
		}
	}
	if !reflect.DeepEqual(now, was) {
		t.Errorf("got %+v, want %+v", now, was)
	}
}

func TestCommasWithinBracesDoNotSplitAList(t *testing.T) {
	var v struct {
		Args []string `yaml:"args"`
	}
	want := []string{"--config", `{"a":{"b":1,"c":2},"d":["e","f","g"]}`, "--eager"}
	if err := settings.Of("", &v)[0].Set(strings.Join(want, ",")); err != nil || !reflect.DeepEqual(v.Args, want) {
		t.Errorf("got %q, %v", v.Args, err)
	}
}

func TestChoicesComeFromTheType(t *testing.T) {
	p := settings.Default[paint]()
	if err := set(&p, "coat.others", "Green, red"); err != nil || fmt.Sprint(p.Coat.Others) != "[green red]" {
		t.Errorf("%v, %v", p.Coat.Others, err)
	}
	if err := set(&p, "coat.colour", "blue"); err == nil || !strings.HasSuffix(err.Error(), "it must be one of red, green") {
		t.Error(err)
	}
}

func TestCheckHoldsAssignedValuesToTheTags(t *testing.T) {
	for want, change := range map[string]func(*paint){
		"<nil>": func(*paint) {},
		`coat.layers is "0"; it must be at least 1`:          func(p *paint) { p.Coat.Layers = 0 },
		`coat.colour is "Red"; it must be one of red, green`: func(p *paint) { p.Coat.Colour = "Red" },
	} {
		p := settings.Default[paint]()
		change(&p)
		if got := fmt.Sprint(settings.Of("", &p).Check()); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestADefaultOutsideItsBoundsIsFoundAtOnce(t *testing.T) {
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, `default tag: tries is "0"`) {
			t.Error(got)
		}
	}()
	settings.Default[struct {
		Tries int `yaml:"tries" min:"1"`
	}]()
}
