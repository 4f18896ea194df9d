package service

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/memroll/memroll/internal/hooks"
	"github.com/memroll/memroll/internal/hooks/python"
	"github.com/memroll/memroll/internal/inference/replicas"
	"github.com/memroll/memroll/internal/platform/fault"
	"github.com/memroll/memroll/internal/platform/outage"
)

// statusCallerLeft is nginx's number for it. Only the metrics see it.
const statusCallerLeft = 499

// problem is an error as a caller gets it.
type problem struct {
	status  int
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (p *problem) Error() string { return p.Message }

func refuse(status int, code, format string, args ...any) *problem {
	return &problem{status, code, fmt.Sprintf(format, args...)}
}

func badRequest(format string, args ...any) *problem {
	return refuse(http.StatusBadRequest, "bad_request", format, args...)
}

// explain says whose fault err is. The errors of model servers' clients hold no secrets.
func explain(err error) *problem {
	if p, ok := errors.AsType[*problem](err); ok {
		return p
	}
	if errors.Is(err, fault.ErrTooLong) {
		return refuse(http.StatusUnprocessableEntity, "task_too_long", "%v; shorten the questions, or start the service with a lower env.chunk_tokens", err)
	}
	if e, ok := errors.AsType[*outage.Error](err); ok {
		return refuse(http.StatusServiceUnavailable, "server_down", "%s has been down for %v (%v); send the request again when it is back", e.Service, e.Waited, e.Last)
	}
	if errors.Is(err, replicas.ErrOtherWeights) {
		return refuse(http.StatusConflict, "other_weights", "%v; load and label that version again, or send the number of the one that is there", err)
	}
	if _, ok := errors.AsType[hooks.RewardError](err); ok && !errors.Is(err, context.Canceled) {
		return refuse(http.StatusBadGateway, "reward_failed", "there is no reward; send the request again to retry: %v", err)
	}
	if _, ok := errors.AsType[*python.Failure](err); ok {
		return refuse(http.StatusBadGateway, "environment_failed", "the environment failed, so this group has no rewards: %v", err)
	}
	_, fromServer := errors.AsType[fault.Error](err)
	switch {
	case fromServer:
		return serverFailed(err)
	case errors.Is(err, context.Canceled):
		return refuse(statusCallerLeft, "cancelled", "the caller left")
	}
	return refuse(http.StatusInternalServerError, "internal", "%v", err)
}

func serverFailed(err error) *problem {
	return refuse(http.StatusBadGateway, "server_failed", "%v", err)
}
