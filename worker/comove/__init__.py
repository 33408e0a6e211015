"""Which of your series move together right now?"""
