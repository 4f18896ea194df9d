openapi: 3.0.3
info:
  title: memroll rollout service
  version: "1"
  description: >-
    Scored groups of memory trajectories, and environments for callers who sample themselves.
    Later releases may add fields to replies and values to their enums; go by the status of an error whose code
    is new to you. Requests with unknown fields are refused, except within a task.
security:
  - token: []
  - {}
paths:
  /v1/groups:
    post:
      operationId: sampleGroup
      summary: Sample and score one group of a task
      description: >-
        The reply comes when every member has finished, which can take minutes. Closing the connection
        cancels the group. The Accept header chooses the form; the default is JSON.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/GroupRequest"}
      responses:
        "200":
          description: The whole group.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Group"}
            application/vnd.apache.arrow.file:
              schema: {type: string, format: binary, description: A batch file with one group.}
        "400": {$ref: "#/components/responses/BadRequest"}
        "406": {$ref: "#/components/responses/Error"}
        "409": {$ref: "#/components/responses/Error"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Error"}
        "429": {$ref: "#/components/responses/Later"}
        "501": {$ref: "#/components/responses/Error"}
        "502": {$ref: "#/components/responses/ServerFailed"}
        "503": {$ref: "#/components/responses/Later"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/environments:
    post:
      operationId: reset
      summary: Start an episode with an empty memory
      description: Open environments whose tasks were sent as the same JSON text share its chunks and tokens.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [task]
              additionalProperties: false
              properties:
                task: {$ref: "#/components/schemas/Task"}
      responses:
        "201": {$ref: "#/components/responses/State"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "410": {$ref: "#/components/responses/EnvironmentFailed"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "422": {$ref: "#/components/responses/Error"}
        "429": {$ref: "#/components/responses/Later"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/environments/{id}:
    parameters:
      - {$ref: "#/components/parameters/Environment"}
    get:
      operationId: observe
      summary: Get an environment's state, which also keeps it from expiring
      responses:
        "200": {$ref: "#/components/responses/State"}
        "404": {$ref: "#/components/responses/NoEnvironment"}
        "410": {$ref: "#/components/responses/EnvironmentFailed"}
        "429": {$ref: "#/components/responses/Later"}
        "502": {$ref: "#/components/responses/ServerFailed"}
        "503": {$ref: "#/components/responses/Later"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
    delete:
      operationId: close
      summary: Close an environment
      responses:
        "204": {description: "It is closed, or was not open."}
        4XX: {$ref: "#/components/responses/Error"}
  /v1/environments/{id}/step:
    parameters:
      - {$ref: "#/components/parameters/Environment"}
    post:
      operationId: step
      summary: Apply a completion
      description: >-
        Sending the latest step again, with the same completion, applies nothing and gives the same reply,
        so it is always safe after a lost reply or a 5xx.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/StepRequest"}
      responses:
        "200": {$ref: "#/components/responses/State"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "404": {$ref: "#/components/responses/NoEnvironment"}
        "409": {$ref: "#/components/responses/Error"}
        "410": {$ref: "#/components/responses/EnvironmentFailed"}
        "413": {$ref: "#/components/responses/TooLarge"}
        "429": {$ref: "#/components/responses/Later"}
        "502": {$ref: "#/components/responses/ServerFailed"}
        "503": {$ref: "#/components/responses/Later"}
        4XX: {$ref: "#/components/responses/Error"}
        5XX: {$ref: "#/components/responses/Error"}
  /v1/info:
    get:
      operationId: info
      summary: Say how the service was started
      responses:
        "200":
          description: The settings that a caller depends on.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Info"}
        4XX: {$ref: "#/components/responses/Error"}
  /healthz:
    get:
      operationId: health
      summary: Say that the service runs, whatever the state of the model servers
      security: []
      responses:
        "200":
          description: It runs.
          content:
            application/json:
              schema:
                type: object
                required: [status]
                properties:
                  status: {type: string, enum: [ok]}
  /metrics:
    get:
      operationId: metrics
      summary: Get Prometheus metrics
      responses:
        "200":
          description: Prometheus's text format.
          content:
            text/plain:
              schema: {type: string}
        4XX: {$ref: "#/components/responses/Error"}
  /openapi.yaml:
    get:
      operationId: openapi
      summary: Get this file
      responses:
        "200":
          description: This file.
          content:
            application/yaml: {}
        4XX: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: The service's MEMROLL_SERVE_TOKEN. Only a service on loopback may have none.
  parameters:
    Environment: {name: id, in: path, required: true, schema: {type: string}}
  responses:
    State:
      description: The environment as it is now.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/State"}
    Error:
      description: The code names the cause.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    BadRequest:
      description: The request or its task is malformed, and nothing was done.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    TooLarge:
      description: The body is larger than serve.max_body_mb.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    NoEnvironment:
      description: The environment was closed, expired, or never existed.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    EnvironmentFailed:
      description: The class of env.module failed, and the message has its traceback. The episode has no reward; start another.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    ServerFailed:
      description: >-
        The policy, embedder, judge or web back end failed, after retries. With the code reward_failed it was
        reward.function or reward.url, and the message has any traceback; a step then stands, and to send it again
        retries the reward. With environment_failed it was the class of env.module, in a group. This is never a reward of 0.
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
    Later:
      description: Send the same request again later.
      headers:
        Retry-After: {required: true, description: Seconds to wait., schema: {type: integer}}
      content:
        application/json:
          schema: {$ref: "#/components/schemas/Error"}
  schemas:
    Task:
      description: One line of a task file.
      anyOf: [{$ref: "#/components/schemas/QuestionTask"}, {$ref: "#/components/schemas/ModuleTask"}]
    ModuleTask:
      type: object
      description: Every task of a service that was started with env.module. The class's reset gets all of it.
      required: [id]
      properties:
        id: {oneOf: [{type: string}, {type: number}]}
    QuestionTask:
      type: object
      required: [id, questions]
      properties:
        format: {type: integer, enum: [1, 2, 3]}
        id: {type: string}
        dataset: {type: string, description: Selects a benchmark's scoring rules.}
        web: {type: boolean, description: The task is one question that is answered by searching. The service needs a web.backend.}
        documents:
          type: array
          description: At least one, or none in a web task.
          items:
            type: object
            required: [id, text]
            properties:
              id: {type: string}
              title: {type: string}
              text: {type: string}
              time: {type: string, example: "2023-05-08T13:56:00Z"}
              speaker: {type: string}
              session: {type: string}
        questions:
          type: array
          minItems: 1
          items:
            type: object
            required: [id, text]
            properties:
              id: {type: string}
              text: {type: string}
              answers: {type: array, items: {type: string}, description: Needed unless the question is unanswerable.}
              evidence: {type: array, items: {type: string}, description: Ids of documents.}
              category: {type: string}
              unanswerable: {type: boolean}
        withdrawn:
          type: array
          description: What the documents ask to have forgotten. No prompt shows it.
          items:
            type: object
            required: [values, request]
            properties:
              values: {type: array, minItems: 1, items: {type: string}, description: The spellings of one detail.}
              request: {type: string, description: The id of the document that asks.}
              questions: {type: array, items: {type: string}, description: Ids of the questions that ask for it.}
    GroupRequest:
      type: object
      required: [task]
      additionalProperties: false
      properties:
        task: {$ref: "#/components/schemas/Task"}
        policy_version:
          type: integer
          format: int64
          minimum: 0
          description: >-
            Your number for the weights now on the servers. It is recorded in the rows, and only groups with the same
            number share cached prefixes. Without it the rows say 0 and the group shares none. A number is served only
            by replicas with the label that it was first served under; with none left, the reply is 409.
        model:
          type: string
          description: An adapter of the served model that every replica which answers lists. The default is the served model.
        place:
          type: integer
          format: int64
          minimum: 0
          maximum: 9007199254740991
          description: With the service's seed, it decides the seed of every request. The default is a random one.
    Group:
      type: object
      required: [task_id, group_id, place, metadata, rewards, scores, terms, advantages, rows]
      properties:
        task_id: {type: string}
        group_id: {type: string}
        place: {type: integer, format: int64}
        metadata: {$ref: "#/components/schemas/Metadata"}
        rewards: {type: array, items: {type: number}, description: By member.}
        scores: {type: array, items: {type: number}, description: "By member: the built-in reward, without terms or a function."}
        terms: {type: array, items: {$ref: "#/components/schemas/Terms"}, description: By member.}
        advantages: {type: array, items: {type: number}, description: "By member. Train on the rows', which metadata.credit and metadata.phase may make differ."}
        rows: {type: array, items: {$ref: "#/components/schemas/Row"}, description: "One for each step, by member and then by step."}
    Metadata:
      type: object
      required: [model, tokenizer_hash, api, logprob_mode, advantage, reward, sampling]
      properties:
        model: {type: string}
        tokenizer_hash: {type: string}
        api: {type: string, enum: [tokens, chat]}
        logprob_mode: {type: string, enum: [raw, processed, unknown, none]}
        advantage: {type: string, enum: [mean, std, leave-one-out]}
        reward: {type: string, enum: [em, f1, contains, judge]}
        terms: {type: string, description: "The setting reward.terms, unless it is empty."}
        credit: {type: string, description: "The setting reward.credit, unless it is outcome."}
        phase: {type: string, enum: [read, answer], description: "The setting reward.phase, unless it is all. Train only on the rows of this phase."}
        answerer: {type: string, description: "The fixed model that wrote the answering rows, if one did. They have no completion ids."}
        function: {type: string, description: "The digest of reward.function's code, or url for reward.url. Absent with neither."}
        environment: {type: string, description: "The digest of env.module's code, if that is set."}
        sampling:
          type: object
          properties:
            temperature: {type: number}
            top_p: {type: number}
            top_k: {type: integer}
            min_p: {type: number}
            repetition_penalty: {type: number}
            presence_penalty: {type: number}
            frequency_penalty: {type: number}
            max_tokens: {type: integer}
    Row:
      type: object
      description: The columns of a batch file.
      required:
        [task_id, group_id, member, step, phase, chunk, question_id, prediction, policy_version, prompt_ids,
         completion_ids, prefix_id, shared_prefix_len, logprobs, completion, finish_reason, actions, retrieved,
         reward, advantage, place, seed, max_tokens, store_size, overflowed]
      properties:
        task_id: {type: string}
        group_id: {type: string}
        member: {type: integer}
        step: {type: integer}
        phase: {$ref: "#/components/schemas/Phase"}
        chunk: {type: integer, nullable: true}
        question_id: {type: string, nullable: true}
        prediction: {type: string, nullable: true}
        policy_version: {type: integer, format: int64}
        prompt_ids: {$ref: "#/components/schemas/IDs"}
        completion_ids: {$ref: "#/components/schemas/IDs"}
        prefix_id: {type: integer}
        shared_prefix_len: {type: integer, description: Rows with one prefix_id agree on this many first prompt ids.}
        logprobs: {type: array, items: {type: number, format: float}, description: One for each completion id. Both are empty if metadata.api is chat.}
        completion: {type: string, description: For reading; train on the ids.}
        finish_reason: {type: string, enum: [stop, length]}
        actions: {$ref: "#/components/schemas/Actions"}
        retrieved: {$ref: "#/components/schemas/Retrieved"}
        reward: {type: number}
        advantage: {type: number}
        place: {type: integer, format: int64}
        seed: {type: integer, format: int64}
        max_tokens: {type: integer}
        store_size: {type: integer}
        overflowed: {type: boolean, description: The member's own memory filled the context after its last step.}
        details: {type: string, nullable: true, description: "Only with terms, credit, phase, function or environment in the metadata: JSON, on a member's first row, with its score and terms."}
    StepRequest:
      type: object
      description: Has exactly one of completion and completion_ids.
      required: [step]
      additionalProperties: false
      properties:
        step: {type: integer, minimum: 0, description: That of the state whose observation was completed.}
        completion: {type: string, description: "All that the model wrote, its thinking included."}
        completion_ids: {$ref: "#/components/schemas/IDs"}
    State:
      type: object
      required: [id, step, done, overflowed, out_of_moves, observation, result, reward, score, terms]
      properties:
        id: {type: string}
        step: {type: integer, description: "The step that is due, from 0; once done, the number taken."}
        done: {type: boolean}
        overflowed: {type: boolean, description: "The episode is done because its own memory filled the context, and its open questions score 0."}
        out_of_moves: {type: boolean, description: "The episode is done because it reached the limit on moves, and the environment had not ended it."}
        observation:
          type: object
          nullable: true
          description: The whole prompt of the step that is due. Null once done.
          required: [phase, chunk, question_id, prompt_ids, messages, max_tokens, retrieved]
          properties:
            phase: {$ref: "#/components/schemas/Phase"}
            chunk: {type: integer, nullable: true}
            question_id: {type: string, nullable: true}
            prompt_ids: {$ref: "#/components/schemas/IDs"}
            messages:
              type: array
              description: The prompt before the chat template. Spellings of special tokens in data are broken by U+200B.
              items:
                type: object
                required: [role, content]
                properties:
                  role: {type: string, enum: [system, user]}
                  content: {type: string}
            max_tokens: {type: integer, minimum: 1, description: "The completion's budget, which a long memory shortens."}
            retrieved: {$ref: "#/components/schemas/Retrieved"}
        result:
          type: object
          nullable: true
          description: What the latest step did. Null before the first.
          required: [actions, prediction, store_size, reward]
          properties:
            actions: {$ref: "#/components/schemas/Actions"}
            prediction: {type: string, nullable: true}
            store_size: {type: integer}
            reward: {type: number, description: "What the environment paid for it. The built-in ones pay nothing."}
        reward: {type: number, nullable: true, description: "Null until done. It is the score, or what reward.function or reward.url gave in its place, plus reward.terms."}
        score: {type: number, nullable: true, description: "Null until done. The built-in reward: from 0 to 1, or the sum of an environment's own."}
        terms: {$ref: "#/components/schemas/Terms"}
    Terms:
      type: object
      description: The named parts of a reward, from the function and from reward.terms. Empty until the episode is done.
      additionalProperties: {type: number}
    Phase: {type: string, enum: [read, answer, act, play]}
    IDs: {type: array, items: {type: integer, format: int32, minimum: 0}}
    Actions:
      type: array
      items:
        type: object
        required: [op, id, text, outcome]
        properties:
          op: {type: string, enum: [create, read, update, delete, scratchpad, answer, search, open_url, action]}
          id: {type: integer, nullable: true}
          text: {type: string}
          outcome: {type: string, enum: [applied, unknown_id, malformed, dropped, full, wrong_phase]}
    Retrieved:
      type: array
      description: The entries that the prompt shows, best first.
      items:
        type: object
        required: [id, score]
        properties:
          id: {type: integer}
          score: {type: number, format: float}
    Info:
      type: object
      required: [model, group_size, tokenizer_hash, chat_template_kwargs, embedder, reward, phase, idle_seconds]
      properties:
        model: {type: string, nullable: true, description: Null if the service has environments only.}
        group_size: {type: integer}
        tokenizer_hash: {type: string, description: As in a batch file's metadata.}
        chat_template_kwargs: {type: object, description: What to give the chat template along with messages.}
        embedder: {type: string}
        reward: {type: string, enum: [em, f1, contains, judge]}
        phase: {type: string, enum: [all, read, answer], description: "The setting reward.phase, which acts on groups alone."}
        idle_seconds: {type: number, description: An environment expires after this long without a request.}
    Error:
      type: object
      required: [error]
      properties:
        error:
          type: object
          required: [code, message]
          properties:
            message: {type: string}
            code:
              type: string
              enum:
                [bad_request, bad_task, unauthorized, forbidden, no_route, no_environment, wrong_method, wrong_accept,
                 too_slow, wrong_step, too_large, wrong_content_type, task_too_long, unknown_model, busy,
                 other_weights, environment_failed, reward_failed,
                 too_many_environments, cancelled, internal, no_policy, server_failed, server_down, stopping]
