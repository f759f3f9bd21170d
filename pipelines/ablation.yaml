# For `stablerep sgd`: two of our recipes with one ingredient changed at a time, and on smaller logs.
folder: studies/ablation
records: 1
recipes:
  bootstrapped-krylov_logged-replay: {base: bootstrapped-krylov, replay: logged}
  bootstrapped-krylov_constant-step: {base: bootstrapped-krylov, schedule: constant}
  bootstrapped-krylov_period-10000: {base: bootstrapped-krylov, target_period: 10000}
  bootstrapped-krylov_sgd: {base: bootstrapped-krylov, optimiser: sgd, step_size: 0.3}
  bootstrapped-krylov_expected-targets: {base: bootstrapped-krylov, objective: krylov}
  bootstrapped-krylov_rollout-targets: {base: bootstrapped-krylov, objective: krylov, targets: rollouts}
  bootstrapped-krylov_log-500k: {base: bootstrapped-krylov, log_size: 500000}
  bootstrapped-krylov_log-200k: {base: bootstrapped-krylov, log_size: 200000}
  bootstrapped-krylov_log-50k: {base: bootstrapped-krylov, log_size: 50000}
  orthogonal-schur_logged-replay: {base: orthogonal-schur, replay: logged}
  orthogonal-schur_always-cosine: {base: orthogonal-schur, schedule: cosine}
  orthogonal-schur_period-10000: {base: orthogonal-schur, target_period: 10000}
  orthogonal-schur_norms: {base: orthogonal-schur, orthogonality: norms}
  orthogonal-schur_adam: {base: orthogonal-schur, optimiser: adam, step_size: 0.01}
  # The rowwise step assumes an identity head, so a learned head needs another optimiser.
  orthogonal-schur_learned-head: {base: orthogonal-schur, head: learned, optimiser: adam, step_size: 0.01, schedule: cosine}
  # With an identity head the penalty did not prevent collapse, so this changes the line above.
  orthogonal-schur_penalty: {base: orthogonal-schur, head: learned, optimiser: adam, step_size: 0.01, schedule: cosine, orthogonality: penalty, penalty: 0.001}
  orthogonal-schur_log-500k: {base: orthogonal-schur, log_size: 500000}
  orthogonal-schur_log-200k: {base: orthogonal-schur, log_size: 200000}
  orthogonal-schur_log-50k: {base: orthogonal-schur, log_size: 50000}
methods:
  - bootstrapped-krylov
  - bootstrapped-krylov_logged-replay
  - bootstrapped-krylov_constant-step
  - bootstrapped-krylov_period-10000
  - bootstrapped-krylov_sgd
  - bootstrapped-krylov_expected-targets
  - bootstrapped-krylov_rollout-targets
  - bootstrapped-krylov_log-500k
  - bootstrapped-krylov_log-200k
  - bootstrapped-krylov_log-50k
  - orthogonal-schur
  - orthogonal-schur_logged-replay
  - orthogonal-schur_always-cosine
  - orthogonal-schur_period-10000
  - orthogonal-schur_norms
  - orthogonal-schur_adam
  - orthogonal-schur_learned-head
  - orthogonal-schur_penalty
  - orthogonal-schur_log-500k
  - orthogonal-schur_log-200k
  - orthogonal-schur_log-50k
