package ask

import (
	"fmt"
	"strings"
)

// Object returns the schema of an object, from its names and their schemas in turn.
func Object(fields ...string) string {
	var properties, required []string
	for i := 0; i < len(fields); i += 2 {
		properties, required = append(properties, fmt.Sprintf("%q:%s", fields[i], fields[i+1])), append(required, fmt.Sprintf("%q", fields[i]))
	}
	return fmt.Sprintf(`{"type":"object","properties":{%s},"required":[%s],"additionalProperties":false}`, strings.Join(properties, ","), strings.Join(required, ","))
}
