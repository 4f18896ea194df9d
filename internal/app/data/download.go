package data

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"

	"github.com/memroll/memroll/internal/data/download"
	"github.com/memroll/memroll/internal/platform/progress"
)

// Download shows a set's licence and fetches it into dir, by default data/NAME. It returns the files' paths.
func Download(ctx context.Context, set download.Set, dir string, display *progress.Display) ([]string, error) {
	dir = cmp.Or(dir, filepath.Join("data", set.Name))
	display.Logger().Info(fmt.Sprintf("%s: %s. Licence: %s.", set.Credit, set.Home, set.Licence))
	paths, err := set.Get(ctx, dir, display)
	if err == nil {
		display.Logger().Info("next: rollout data stats " + filepath.Join(dir, set.Use))
	}
	return paths, err
}
