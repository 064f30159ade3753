openapi: 3.0.3
info:
  title: rootmeta
  version: "1"
  description: >-
    Routes, rows and objects' methods, through any node that was started with --api.
    A key in a query is percent-encoded bytes, and a key in a reply is the key itself, if it is UTF-8.
    Any other key has a second field, such as key_base64, and can be asked for in that form.
    Replies may gain fields, and errors may gain kinds: ignore a field that you do not know, and go by the status.
    If-Match and If-Unmodified-Since are refused. So is If-None-Match on a write or a call, and Idempotency-Key on a write of a row.
security:
  - {}
  - token: []
paths:
  /v1/locate:
    get:
      operationId: locate
      summary: The route of a key, as the index has it now
      parameters:
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/key_base64"
        - name: refused_epoch
          in: query
          description: >-
            Lets the node answer from its cache, which is quicker and may be stale. Give 0 at first, and then the epoch of
            a route that did not work, which the node drops before it looks.
          schema: {type: integer, format: int64, minimum: 0}
      responses:
        "200":
          description: The key and its route.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Route"}
        default: {$ref: "#/components/responses/Error"}
  /v1/routes:
    get:
      operationId: listRoutes
      summary: A page of the routes that overlap a range
      parameters:
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/from_base64"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/to_base64"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: In order of key.
          content:
            application/json:
              schema:
                type: object
                required: [routes]
                properties:
                  routes: {type: array, items: {$ref: "#/components/schemas/Route"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /v1/rows:
    get:
      operationId: listRows
      summary: A page of the rows in a range
      parameters:
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/from"
        - $ref: "#/components/parameters/from_base64"
        - $ref: "#/components/parameters/to"
        - $ref: "#/components/parameters/to_base64"
        - $ref: "#/components/parameters/limit"
      responses:
        "200":
          description: In order of key. A page ends early at about 1 MiB.
          content:
            application/json:
              schema:
                type: object
                required: [rows]
                properties:
                  rows: {type: array, items: {$ref: "#/components/schemas/Row"}}
                  next: {$ref: "#/components/schemas/Next"}
        default: {$ref: "#/components/responses/Error"}
  /v1/row:
    parameters:
      - $ref: "#/components/parameters/table"
      - $ref: "#/components/parameters/key"
      - $ref: "#/components/parameters/key_base64"
    get:
      operationId: getRow
      summary: A row
      responses:
        "200":
          description: The row.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Row"}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: putRow
      summary: Set columns of a row, and leave the others
      parameters:
        - $ref: "#/components/parameters/if_version"
        - $ref: "#/components/parameters/Rootmeta-Request-Id"
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              properties:
                columns: {$ref: "#/components/schemas/Columns"}
                columns_base64: {$ref: "#/components/schemas/BinaryColumns"}
      responses:
        "200":
          description: The write is durable.
          content:
            application/json:
              schema:
                type: object
                required: [key, version]
                properties:
                  key: {type: string}
                  key_base64: {$ref: "#/components/schemas/BinaryKey"}
                  version: {type: integer, format: int64}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteRow
      summary: Remove a row
      parameters:
        - $ref: "#/components/parameters/if_version"
        - $ref: "#/components/parameters/Rootmeta-Request-Id"
      responses:
        "200":
          description: The row is gone.
          content:
            application/json:
              schema:
                type: object
                required: [key, changed]
                properties:
                  key: {type: string}
                  key_base64: {$ref: "#/components/schemas/BinaryKey"}
                  changed: {type: boolean}
        default: {$ref: "#/components/responses/Error"}
  /v1/call:
    post:
      operationId: call
      summary: Run a method of an object
      parameters:
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/key_base64"
        - {name: method, in: query, required: true, schema: {type: string}}
        - name: Idempotency-Key
          in: header
          description: For a day, a call to this object with the same text gets the first one's reply.
          schema: {type: string}
        - $ref: "#/components/parameters/Rootmeta-Request-Id"
      requestBody:
        description: The method's argument. It may be left out if that is a struct.
        content:
          application/json:
            schema: {nullable: true}
      responses:
        "200":
          description: What the method returned.
          content:
            application/json:
              schema:
                type: object
                required: [key, reply]
                properties:
                  key: {type: string}
                  key_base64: {$ref: "#/components/schemas/BinaryKey"}
                  reply: {nullable: true}
        default: {$ref: "#/components/responses/Error"}
  /v1/watch:
    get:
      operationId: watch
      summary: The reply of a query, and again whenever that has changed
      parameters:
        - $ref: "#/components/parameters/table"
        - $ref: "#/components/parameters/key"
        - $ref: "#/components/parameters/key_base64"
        - {name: method, in: query, required: true, schema: {type: string}}
        - {name: argument, in: query, description: JSON of at most 8 KiB. It may be left out if it is a struct., schema: {type: string}}
      responses:
        "200":
          description: >-
            Server-sent events. The data of each is the body that /v1/call would answer with, which may be an error.
            After an error that is not the method's own, the stream ends. A comment is sent after 15 seconds of silence.
          content:
            text/event-stream:
              schema: {type: string}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    table: {name: table, in: query, required: true, description: A table or a view., schema: {type: string}}
    key: {name: key, in: query, description: Either this or key_base64 is required., schema: {type: string}}
    key_base64: {name: key_base64, in: query, description: In place of key., schema: {type: string, format: byte}}
    from_base64: {name: from_base64, in: query, description: In place of from., schema: {type: string, format: byte}}
    to_base64: {name: to_base64, in: query, description: In place of to., schema: {type: string, format: byte}}
    from: {name: from, in: query, description: The lowest key., schema: {type: string}}
    to: {name: to, in: query, description: The key to stop before., schema: {type: string}}
    limit: {name: limit, in: query, schema: {type: integer, default: 1000, maximum: 10000}}
    if_version:
      name: if_version
      in: query
      description: The version that the row must have; 0 means that it must be absent.
      schema: {type: integer, format: int64, minimum: 0}
    Rootmeta-Request-Id:
      name: Rootmeta-Request-Id
      in: header
      description: >-
        A new UUID of version 7. The request may then be repeated, through any node, and takes effect once.
        A different request with the same id is carried out as a request of its own.
      schema: {type: string}
  responses:
    Error:
      description: >-
        400 invalid, 403 denied, 404 no_row, 409 exists, 410 no_table, 412 conflict, 422 a method's own error of any kind,
        503 unavailable (nothing was done), 504 unknown_outcome, 500 anything else.
        A wrong path is 404 and a wrong verb is 405, both as invalid.
      content:
        application/json:
          schema:
            type: object
            required: [error, message]
            properties:
              error:
                type: string
                description: The kind of error. More may be added.
                x-extensible-enum: [invalid, denied, no_row, exists, no_table, conflict, method, stale_route, unavailable, unknown_outcome, damaged, failed]
              message: {type: string}
              code: {type: string, description: The code that a method gave its error.}
  schemas:
    Next: {type: string, description: The path and query of the next page. The last page has none.}
    BinaryKey:
      type: string
      format: byte
      description: Only for a key that is not UTF-8. The plain field then has \xHH escapes, and is only for people to read.
    Columns: {type: object, additionalProperties: {type: string}}
    BinaryColumns: {type: object, description: The values that are not UTF-8., additionalProperties: {type: string, format: byte}}
    Row:
      type: object
      required: [key, version, columns]
      properties:
        key: {type: string}
        key_base64: {$ref: "#/components/schemas/BinaryKey"}
        version: {type: integer, format: int64}
        columns: {$ref: "#/components/schemas/Columns"}
        columns_base64: {$ref: "#/components/schemas/BinaryColumns"}
    Route:
      type: object
      required: [table, region, start, end, server, epoch]
      properties:
        key: {type: string, description: Only from locate.}
        key_base64: {$ref: "#/components/schemas/BinaryKey"}
        table: {type: string}
        region: {type: string}
        start: {type: string}
        start_base64: {$ref: "#/components/schemas/BinaryKey"}
        end: {type: string, description: Empty for the end of the table.}
        end_base64: {$ref: "#/components/schemas/BinaryKey"}
        server: {type: string, description: Empty while the region waits for one.}
        epoch: {type: integer, format: int64}
        endpoint: {type: string}
        group: {type: string}
