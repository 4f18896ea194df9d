package deploy

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/memroll/memroll/internal/config"
	"github.com/memroll/memroll/internal/platform/release"
)

type manifest struct {
	Kind      string
	Metadata  struct{ Name string }
	Data      map[string]string
	Resources []string
	Images    []struct {
		Name string
		Tag  string `yaml:"newTag"`
	}
	Spec struct {
		Replicas int
		Template struct {
			Spec struct {
				Containers []struct {
					Name string
					Args []string
				}
			}
		}
	}
}

// manifests returns each object as "Kind/name", and the calls of rollout and grpo.
func manifests(t *testing.T) (objects map[string]manifest, commands [][]string) {
	objects = map[string]manifest{}
	files, _ := filepath.Glob("kubernetes/*.yaml")
	for _, file := range files {
		text, _ := os.ReadFile(file)
		for d := yaml.NewDecoder(bytes.NewReader(text)); ; {
			var m manifest
			if err := d.Decode(&m); errors.Is(err, io.EOF) {
				break
			} else if err != nil {
				t.Fatalf("%s: %v", file, err)
			}
			objects[m.Kind+"/"+m.Metadata.Name] = m
			for _, c := range m.Spec.Template.Spec.Containers {
				if c.Name == "rollout" || c.Name == "grpo" {
					commands = append(commands, append([]string{c.Name}, c.Args...))
				}
			}
		}
	}
	return objects, commands
}

// checkSettings requires the commands' --set values to exist and to agree with a preset.
func checkSettings(t *testing.T, preset string, commands [][]string) {
	t.Helper()
	c, err := config.Load(preset)
	if err != nil {
		t.Fatal(err)
	}
	line := strings.ReplaceAll(strings.Join(slices.Concat(commands...), " "), "--set ", "--set=")
	for word := range strings.FieldsSeq(line) {
		if setting, ok := strings.CutPrefix(word, "--set="); ok {
			key, value, _ := strings.Cut(setting, "=")
			if err := c.Set(key, value); err != nil {
				t.Error(err)
			}
		}
	}
	if err := c.Check(); err != nil || c.Train.Placement != config.Separate {
		t.Errorf("placement %s, %v", c.Train.Placement, err)
	}
}

func TestTheManifestsAgreeWithEachOtherAndWithTheSettings(t *testing.T) {
	objects, commands := manifests(t)
	checkSettings(t, "atommem", commands)
	var urls []string
	for i := range objects["StatefulSet/policy"].Spec.Replicas {
		urls = append(urls, fmt.Sprintf("http://policy-%d.policy:8000", i))
	}
	if got := objects["ConfigMap/servers"].Data["MEMROLL_POLICY"]; got == "" || got != strings.Join(urls, ",") {
		t.Errorf("the coordinator is given %q, and the replicas are %q", got, urls)
	}
	for _, image := range objects["Kustomization/"].Images {
		if strings.HasPrefix(image.Name, "memroll") && image.Tag != release.Name {
			t.Errorf("%s has the tag %s in release %s", image.Name, image.Tag, release.Name)
		}
	}
}

func TestDeletingTheKustomizationLeavesTheVolume(t *testing.T) {
	objects, _ := manifests(t)
	listed := objects["Kustomization/"].Resources
	for _, file := range listed {
		if text, err := os.ReadFile(filepath.Join("kubernetes", file)); err != nil || bytes.Contains(text, []byte("kind: PersistentVolumeClaim")) {
			t.Errorf("%s is missing or claims a volume: %v", file, err)
		}
	}
	if len(listed) == 0 {
		t.Error("it lists nothing")
	}
}
