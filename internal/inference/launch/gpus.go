package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/memroll/memroll/internal/inference/placement"
	"github.com/memroll/memroll/internal/platform/fault"
)

const visibleVariable = "CUDA_VISIBLE_DEVICES"

// DeviceOrder makes CUDA count GPUs as nvidia-smi does. Every process that is given some of [GPUs] needs it.
const DeviceOrder = "CUDA_DEVICE_ORDER=PCI_BUS_ID"

// A card is a GPU as nvidia-smi lists it. Its ID is its index.
type card struct {
	placement.GPU
	uuid string
	// instances are its parts, if MIG divides it.
	instances []placement.GPU
}

// GPUs returns those that this process may use, in the order of CUDA_VISIBLE_DEVICES.
// A machine without nvidia-smi has none.
func GPUs(ctx context.Context) ([]placement.GPU, error) {
	visible, limited := os.LookupEnv(visibleVariable)
	// CUDA reads the list up to the first entry that names no device, such as -1.
	entries := strings.Split(strings.ReplaceAll(visible, " ", ""), ",")
	if end := slices.IndexFunc(entries, func(e string) bool { return !deviceName.MatchString(e) }); end >= 0 {
		entries = entries[:end]
	}
	if limited && len(entries) == 0 {
		return nil, nil
	}
	cards, err := listCards(ctx)
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	var gpus []placement.GPU
	if limited {
		gpus, err = choose(cards, entries)
	} else {
		for _, c := range cards {
			gpus = append(gpus, c.devices()...)
		}
	}
	if i := slices.IndexFunc(gpus, func(g placement.GPU) bool { return g.Memory == 0 }); i >= 0 {
		return nil, fmt.Errorf("nvidia-smi does not give the memory of GPU %s (%s), so nothing can be planned; start the servers yourself and name them with --policy", gpus[i].ID, gpus[i].Name)
	}
	return gpus, err
}

var deviceName = regexp.MustCompile(`^(\d+|(GPU|MIG)-.+)$`)

func (c card) devices() []placement.GPU {
	if len(c.instances) > 0 {
		return c.instances
	}
	return []placement.GPU{c.GPU}
}

// choose returns the device that each entry names, by its index or by the beginning of its UUID.
func choose(cards []card, entries []string) (gpus []placement.GPU, err error) {
	mixed := slices.ContainsFunc(cards, func(c card) bool { return c.Name != cards[0].Name })
	for _, entry := range entries {
		var named []placement.GPU
		for _, c := range cards {
			switch {
			case entry == c.ID && mixed && !slices.Contains(os.Environ(), DeviceOrder):
				return nil, fault.Inputf("this machine's GPUs differ, so CUDA and nvidia-smi may mean different ones by %s=%s; set %s, or name them by their UUIDs", visibleVariable, entry, DeviceOrder)
			case entry == c.ID, strings.HasPrefix(c.uuid, entry):
				named = append(named, c.devices()[0])
			}
			for _, instance := range c.instances {
				if strings.HasPrefix(instance.ID, entry) {
					named = append(named, instance)
				}
			}
		}
		switch {
		case len(named) != 1:
			return nil, fault.Inputf("%s has %s, which names %d of this machine's GPUs; `nvidia-smi -L` lists them", visibleVariable, entry, len(named))
		case slices.Contains(gpus, named[0]):
			return nil, fault.Inputf("%s names GPU %s twice", visibleVariable, entry)
		}
		gpus = append(gpus, named[0])
	}
	return gpus, nil
}

func listCards(ctx context.Context) (cards []card, err error) {
	table, err := nvidiaSMI(ctx, "--query-gpu=index,uuid,name,memory.total,memory.used,mig.mode.current", "--format=csv,noheader,nounits")
	if err != nil {
		return nil, err
	}
	divided := false
	for line := range strings.Lines(table) {
		fields := strings.Split(strings.TrimSpace(line), ", ")
		if len(fields) != 6 {
			continue // a warning
		}
		total, _ := strconv.Atoi(fields[3]) // it may be [N/A]
		used, _ := strconv.Atoi(fields[4])
		gpu := placement.GPU{ID: fields[0], Name: fields[2], Memory: placement.Bytes(total) * placement.MiB, Used: placement.Bytes(used) * placement.MiB}
		cards = append(cards, card{GPU: gpu, uuid: fields[1]})
		divided = divided || fields[5] == "Enabled"
	}
	if !divided {
		return cards, nil
	}
	list, err := nvidiaSMI(ctx, "-L")
	addInstances(cards, list)
	return cards, err
}

// listed matches a line of nvidia-smi -L, such as "  MIG 3g.40gb  Device  0: (UUID: MIG-…)".
var listed = regexp.MustCompile(`(?:(MIG \S*?(\d+)gb\S*).*)?\(UUID: (\S+)\)`)

// addInstances takes each instance's memory from its profile's name, as no query gives it.
func addInstances(cards []card, list string) {
	parent := -1
	for _, m := range listed.FindAllStringSubmatch(list, -1) {
		profile, uuid := m[1], m[3]
		gigabytes, _ := strconv.Atoi(m[2])
		if profile == "" {
			parent = slices.IndexFunc(cards, func(c card) bool { return c.uuid == uuid })
		} else if parent >= 0 {
			c := &cards[parent]
			c.instances = append(c.instances, placement.GPU{ID: uuid, Name: c.Name + " " + profile, Memory: placement.Bytes(gigabytes) * 1e9})
		}
	}
}

func nvidiaSMI(ctx context.Context, args ...string) (string, error) {
	limited, cancel := context.WithTimeout(ctx, time.Minute) // it hangs on a GPU that has failed
	defer cancel()
	cmd := exec.CommandContext(limited, "nvidia-smi", args...)
	cmd.WaitDelay = time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("nvidia-smi failed (%w): %.200s", err, strings.Join(strings.Fields(string(output)), " "))
	}
	return string(output), nil
}
