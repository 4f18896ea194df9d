package llm

import (
	"context"

	"github.com/memroll/memroll/internal/inference/client"
	"github.com/memroll/memroll/internal/platform/fault"
)

// LoadAdapter is [AdapterLoader.LoadAdapter] for a server that takes the call c.
// It refuses a name that another path has taken, because a prefix cache may go by the name.
func LoadAdapter(ctx context.Context, conn *client.Server, c client.Call, name, path string) error {
	return changeAdapters(ctx, conn, c, func(models client.Models) error {
		m, listed := models.Find(name)
		switch {
		case !listed:
			return fault.Errorf(fault.Transient, "the adapter %q is not in the list of models after loading", name)
		case m.Root != path:
			return fault.Errorf(fault.Fatal, "the name %q is already served from %s, not %s; unload it or restart the server", name, m.Root, path)
		}
		return nil
	})
}

// UnloadAdapter is [AdapterLoader.UnloadAdapter] for a server that takes the call c.
func UnloadAdapter(ctx context.Context, conn *client.Server, c client.Call, name string) error {
	return changeAdapters(ctx, conn, c, func(models client.Models) error {
		if _, listed := models.Find(name); listed {
			return fault.Errorf(fault.Transient, "the adapter %q is still in the list of models after unloading", name)
		}
		return nil
	})
}

// changeAdapters lets the list of models decide, since a server refuses a change that it has already made.
func changeAdapters(ctx context.Context, conn *client.Server, c client.Call, check func(client.Models) error) error {
	return conn.Retry(ctx, c.Route, func(ctx context.Context) error {
		sendErr := conn.Do(ctx, c)
		if fault.IsTransient(sendErr) {
			return sendErr
		}
		models, err := conn.Models(ctx)
		if err != nil {
			return err
		}
		err = check(models)
		if fault.IsTransient(err) && sendErr != nil {
			return sendErr
		}
		return err
	})
}
