package vllm_test

import (
	"strings"
	"testing"

	"github.com/memroll/memroll/internal/inference/client/clienttest"
)

func TestOnlyAServerWithSparseDiskOnOneGPUTakesPatches(t *testing.T) {
	const sparse = `"weight_transfer_config":{"backend":"sparse_disk"},`
	for config, want := range map[string]string{
		sparse + `"parallel_config":{"tensor_parallel_size":1,"pipeline_parallel_size":1}`: "",
		sparse + `"parallel_config":{"tensor_parallel_size":2,"pipeline_parallel_size":1}`: "several GPUs",
		sparse + `"parallel_config":{"tensor_parallel_size":1,"pipeline_parallel_size":2}`: "several GPUs",
		`"weight_transfer_config":{"backend":"nccl"}`:                                      "--weight-transfer-config",
		`"weight_transfer_config":null`:                                                    "--weight-transfer-config",
	} {
		s, _ := clienttest.Scripted(t, "", clienttest.Always(200, `{"vllm_config":{`+config+`}}`))
		if err := s.CheckPatches(t.Context()); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v", config, err)
		}
	}
}
