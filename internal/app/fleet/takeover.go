package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/notify"
)

// owner says that a coordinator owns its fleet's name. Of two, the later takes over.
type owner struct {
	Session string `json:"session"`
	Since   int64  `json:"since"`
}

// ownName refuses a name for which another coordinator answers. One that is
// only frozen or cut off does not answer, so all announce themselves each
// second, and when it is back one of the two gives way.
func (c *Coordinator) ownName(ctx context.Context) error {
	if c.server != nil {
		return nil // no other can have its port
	}
	name := c.config.Fleet.Name
	if c.conn.ask(ctx, statusSubject, 2*time.Second, nil, &Status{}) == nil {
		return fault.Inputf("another run coordinates the fleet %q at %s; give this one its own fleet.name", name, c.conn.where)
	}
	own := owner{Session: c.session, Since: time.Now().UnixNano()}
	message, _ := json.Marshal(own)
	_, err := c.conn.nats.Subscribe(c.conn.subject(ownerSubject), func(m *nats.Msg) {
		var other owner
		if json.Unmarshal(m.Data, &other) == nil && (other.Since > own.Since || other.Since == own.Since && other.Session > own.Session) {
			c.mu.Change(func() {
				c.abort(fmt.Errorf("another run has taken over the fleet %q at %s; give each run its own fleet.name", name, c.conn.where))
			})
		}
	})
	c.background.Go(func() {
		for range notify.Ticks(c.life, time.Second) {
			_ = c.conn.nats.Publish(c.conn.subject(ownerSubject), message) // it is sent again
		}
	})
	return err
}
