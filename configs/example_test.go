package configs_test

import (
	"fmt"
	"strings"

	"github.com/memroll/memroll/configs"
)

func ExamplePreset() {
	yaml, ok := configs.Preset("atommem")
	fmt.Println(ok, strings.Contains(string(yaml), "temperature: 0.7"))
	// Output: true true
}
