add_subdirectory(learner)
