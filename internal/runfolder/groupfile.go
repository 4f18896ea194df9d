package runfolder

import (
	"bytes"
	"errors"

	"github.com/memroll/memroll/trainer_bridge"
	"github.com/memroll/memroll/trajectory"
)

// GroupFile returns a batch file that holds one group, which is how a group travels.
func GroupFile(g trajectory.Group, m trainer_bridge.Metadata) ([]byte, error) {
	var file bytes.Buffer
	w, err := trainer_bridge.NewWriter(&file, m)
	if err != nil {
		return nil, err
	}
	err = errors.Join(w.Write(g), w.Close())
	return file.Bytes(), err
}
