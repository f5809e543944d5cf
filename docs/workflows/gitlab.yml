# Add to .gitlab-ci.yml. With no Docker engine, PostgreSQL runs as a local process.
variables:
  # Where poolproof comes from: a git URL at a tag, or a wheel.
  POOLPROOF: git+https://git.example.com/poolproof.git

.poolproof:
  image: python:3.14
  stage: test
  before_script:
    - python -m venv /opt/poolproof
    - /opt/poolproof/bin/pip install "$POOLPROOF"
    - ln -s /opt/poolproof/bin/poolproof /usr/local/bin/

chaos:
  extends: .poolproof
  parallel: 2
  script:
    - pip install -r requirements.txt # your service's own dependencies
    - poolproof run --shard "$CI_NODE_INDEX/$CI_NODE_TOTAL" --out "shards/$CI_NODE_INDEX"
  artifacts:
    when: always
    paths: [shards/]

report:
  extends: .poolproof
  needs: [chaos]
  when: always
  script:
    - poolproof report shards/* --out reports
  artifacts:
    when: always
    paths: [reports/]
    reports:
      junit: reports/junit.xml
