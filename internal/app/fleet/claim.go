package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/memroll/memroll/internal/platform/fault"
)

// claim is a coordinator's hold on its fleet's name. Of two, the later stands.
type claim struct {
	Session string `json:"session"`
	Since   int64  `json:"since"`
}

// claimName refuses a name for which another coordinator answers. One that is
// only frozen or cut off does not answer, so all repeat their claims, and when
// it is back one of the two gives way.
func (c *Coordinator) claimName(ctx context.Context) error {
	if c.server != nil {
		return nil // its port is its claim
	}
	name := c.config.Fleet.Name
	if c.link.ask(ctx, statusSubject, 2*time.Second, nil, &Status{}) == nil {
		return fault.Inputf("another run coordinates the fleet %q at %s; give this one its own fleet.name", name, c.link.where)
	}
	own := claim{Session: c.session, Since: time.Now().UnixNano()}
	message, _ := json.Marshal(own)
	_, err := c.link.conn.Subscribe(c.link.subject(claimSubject), func(m *nats.Msg) {
		var other claim
		if json.Unmarshal(m.Data, &other) == nil && (other.Since > own.Since || other.Since == own.Since && other.Session > own.Session) {
			c.mu.Change(func() {
				c.abort(fmt.Errorf("another run has taken over the fleet %q at %s; give each run its own fleet.name", name, c.link.where))
			})
		}
	})
	c.background.Go(func() {
		for tick := time.Tick(time.Second); ; {
			_ = c.link.conn.Publish(c.link.subject(claimSubject), message) // it is sent again
			select {
			case <-tick:
			case <-c.life.Done():
				return
			}
		}
	})
	return err
}
