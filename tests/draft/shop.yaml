openapi: 3.0.3
info: {title: Café, version: "1"}
servers:
  - url: https://{region}.example.com/v1
    variables: {region: {default: eu}}
paths:
  /health:
    get: {responses: {200: {description: ok}}}
  /menu:
    get: {responses: {200: {description: ok}}}
  /orders:
    post:
      operationId: placeOrder
      requestBody:
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Order"}
      responses:
        201:
          description: made
          content:
            application/json:
              schema: {properties: {data: {$ref: "#/components/schemas/Order"}}}
  /orders/{id}/pay:
    parameters:
      - {name: id, in: path, required: true, schema: {type: integer}}
    post:
      operationId: pay
      parameters:
        - {name: mode, in: query, required: true, schema: {enum: [à table]}}
        - {name: X-Api-Key, in: header, required: true, schema: {example: hunter2hunter2}}
      responses: {200: {description: paid}}
components:
  schemas:
    Order:
      allOf:
        - required: [id, dish, day]
          properties:
            id: {type: integer, readOnly: true}
            dish: {type: string, example: "crème {{brûlée}}"}
            day: {type: string, example: 2030-05-01}
        - required: [cups, password]
          properties:
            cups: {type: integer, minimum: 2}
            password: {type: string, example: hunter2hunter2}
            parent: {$ref: "#/components/schemas/Order"}
